"""Decisions for the sync loop: what each object in the cluster becomes in the database."""
