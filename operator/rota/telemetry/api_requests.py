"""Passes each API request on to the operator's metrics. The CLI has none, and so need not import their library."""

from collections.abc import Callable

listeners: list[Callable[[str, int], None]] = []


def count(method: str, status: int) -> None:
    for listener in listeners:
        listener(method, status)
