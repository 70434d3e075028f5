"""Decisions for the loops that follow pods: how an attempt ended, and how it is stopped."""
