"""Decisions for the fire loop: whether a tick becomes a run or a skip."""
