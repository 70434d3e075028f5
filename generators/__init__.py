"""Writes the files that repeat what the code says, so that each fact is written down once."""
