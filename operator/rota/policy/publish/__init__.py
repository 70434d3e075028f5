"""Decisions for the publish loop: the statuses and Events that the cluster should show."""
