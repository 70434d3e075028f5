"""Decides which pods are created ahead of their due time, and builds and releases them."""
