"""The HTTP server that every replica runs."""
