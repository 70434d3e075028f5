"""Decisions about a run as a whole: its names, its next transition, its retries and its history."""
