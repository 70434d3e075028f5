"""Step 4 of a tick's path: creates the pods of committed attempts, and tries new templates in a dry run."""
