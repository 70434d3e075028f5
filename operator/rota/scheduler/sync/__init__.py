"""Step 1 of a tick's path: brings the database up to date with the objects in the cluster."""
