"""Limits how many objects of one namespace get series of their own in a scrape."""

from collections import Counter


class SeriesShare:
    def __init__(self, objects_per_namespace: int) -> None:
        self._limit = objects_per_namespace
        self._seen = Counter[str]()

    def admit(self, namespace: str) -> bool:
        """Count one more object of the namespace, and return whether it is within the share."""
        self._seen[namespace] += 1
        return self._seen[namespace] <= self._limit

    def left_out(self) -> dict[str, int]:
        """Return how many objects were beyond the share, for each namespace that has any objects."""
        return {namespace: max(0, seen - self._limit) for namespace, seen in self._seen.items()}
