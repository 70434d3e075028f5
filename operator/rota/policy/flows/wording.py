"""Keeps messages short, however large the flow."""

import json
from collections.abc import Iterable
from itertools import islice

_NAMES_SHOWN = 3
_ELLIPSIS = "..."


def first_few(names: Iterable[str], count: int | None = None) -> str:
    """List the first three names, and say how many more there are.

    If `count` is given, only those three are read.
    """
    if count is None:
        names = list(names)
        count = len(names)
    shown = ", ".join(islice(names, _NAMES_SHOWN))
    return shown if count <= _NAMES_SHOWN else f"{shown} and {count - _NAMES_SHOWN} more"


def stored_size(text: str) -> int:
    """Return an upper bound on the text's size in JSON, in bytes. The API server also escapes <, > and &."""
    return len(json.dumps(text)) - 2 + 5 * sum(map(text.count, "<>&"))


def truncate_to_size(text: str, size: int) -> str:
    """Shorten the text until it takes at most `size` bytes in JSON."""
    if len(text) <= size and stored_size(text) <= size:
        return text
    budget = size - len(_ELLIPSIS)
    text = text[:budget]
    while (used := stored_size(text)) > budget:
        text = text[: len(text) * budget // used]
    return text + _ELLIPSIS


def shortened(value: str, length: int = 60) -> str:
    return value if len(value) <= length else value[:length] + _ELLIPSIS
