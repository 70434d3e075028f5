"""What every loop is built from: the base classes, the term's context, and the loading of specs."""
