"""Decides who is told of what: results, and problems that last until work succeeds again."""
