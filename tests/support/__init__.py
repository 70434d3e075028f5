"""Helpers that the tests share: builders of objects, waiting, and a namespace with its own operator and database."""
