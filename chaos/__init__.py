"""The fault campaigns, the soak test and the timings that docs/reliability.md reports.

Nothing here imports Rota's own logic, so a mistake in Rota cannot hide itself.
"""
