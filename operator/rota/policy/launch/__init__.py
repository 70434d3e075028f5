"""Decisions for the launch loop: what a pod looks like, and what the API server's refusal of one means."""
