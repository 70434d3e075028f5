"""Brings the database up to date with the cluster at the start of each term."""
