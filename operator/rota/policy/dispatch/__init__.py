"""Decisions for the dispatch loop: whose turn it is, and why the others wait. Begin with `planner.py`."""
