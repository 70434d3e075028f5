"""Decisions about a Job or JobFlow: whether its runs may start, and with which parameters."""
