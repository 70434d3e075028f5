"""The immutable values that the other layers pass to each other."""
