"""Keeps the Ready conditions of JobTriggers current, and starts the runs of those that have `after`."""
