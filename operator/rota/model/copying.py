"""A quicker `dataclasses.replace` for the large rows that every launch copies dozens of times.

The standard function passes every field through the constructor, and would take a fifth of a launch's time.
"""

import dataclasses
from typing import TYPE_CHECKING

__all__ = ["PlainRow", "replace"]


class PlainRow:
    """A dataclass that keeps its fields in `__dict__`, and whose constructor does nothing but store them."""


if TYPE_CHECKING:
    # mypy checks the names and types of the changes only for the standard function.
    from dataclasses import replace
else:

    def replace(original, /, **changes):
        if not isinstance(original, PlainRow) or not changes.keys() <= original.__dict__.keys():
            return dataclasses.replace(original, **changes)
        copy = object.__new__(type(original))
        object.__setattr__(copy, "__dict__", original.__dict__ | changes)
        return copy
