"""Deletes finished pods, run objects and history once they no longer need to be kept."""
