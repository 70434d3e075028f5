"""Remembers on which line of a file each field of a document stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

_ENDS_OF_A_NAME = ("", ".", "[", ":")


@dataclass(frozen=True, slots=True)
class Lines:
    """Holds the line of one value, and the lines of its fields or items."""

    line: int
    children: Mapping[str | int, Self] = field(default_factory=dict)

    def child(self, key: str | int) -> Self:
        return self.children.get(key, self)

    def line_of(self, path: str) -> int:
        """Returns the line of a field such as `spec.tasks[0].name`, or else of its nearest parent that exists.

        The path may be followed by a colon and any text.
        """
        return self._line_below(f".{path}")

    def _line_below(self, path: str) -> int:
        steps = {
            f"[{key}]" if isinstance(key, int) else f".{key}": child for key, child in self.children.items()
        }
        matching = [
            step for step in steps if path.startswith(step) and path[len(step) :][:1] in _ENDS_OF_A_NAME
        ]
        if not matching:
            return self.line
        # A key may contain dots, so the longest one that fits is the one that is meant.
        step = max(matching, key=len)
        return steps[step]._line_below(path[len(step) :])
