"""Turns the requests at /hooks/NAMESPACE/NAME into runs."""
