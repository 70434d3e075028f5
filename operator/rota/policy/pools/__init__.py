"""Decisions about JobPools: who may use one, how much room it has, and what a Job claims of it."""
