"""Every decision that Rota makes, as pure functions.

Nothing here reads a clock, a database or the cluster.
"""
