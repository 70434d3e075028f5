"""Deletes the pods, objects and history that have had their time."""
