"""Finds the lines of a log that match an RE2 expression, in steps whose work is bounded."""

from collections.abc import Iterator
from typing import Any

import re2

from rota.resources.errors import SpecError

MAX_PATTERN_LENGTH = 1024
OVERLAP = 1024
"""A very long line is searched in parts that share this many bytes."""

_MAX_INSTRUCTIONS = 5000
_STEP_BYTES = 64 * 1024
_SHOWN_AROUND_MATCH = 1000


class LogPattern:
    def __init__(self, pattern: str) -> None:
        """Raises SpecError if the pattern is invalid or too large."""
        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        options.never_nl = True
        try:
            self._regexp: Any = re2.compile(f"(?m){pattern}".encode(), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace").replace("(?m)", "")
            raise SpecError("pattern", f"is not an RE2 expression: {cause}") from None
        # The module has a cache of its own, which does not count memory.
        re2.purge()
        if self._regexp.programsize > _MAX_INSTRUCTIONS:
            raise SpecError("pattern", f"is too large: it may compile to {_MAX_INSTRUCTIONS} instructions")

    def steps(self, content: bytes) -> Iterator[tuple[int, str | None]]:
        """Yield the offset up to which the content has been searched, each time with the line that matched, if any."""
        position = 0
        while position < len(content):
            line_end = content.find(b"\n", position + _STEP_BYTES, position + 4 * _STEP_BYTES)
            end = line_end if line_end >= 0 else min(position + 4 * _STEP_BYTES, len(content))
            match = self._regexp.search(content, position, end)
            # After the last newline there is no further line, which `^` or `$` would match.
            if match is None or (match.start() == len(content) and content.endswith(b"\n")):
                is_within_line = line_end < 0 and end < len(content)
                position = end - OVERLAP if is_within_line else min(end + 1, len(content))
                yield position, None
                continue
            line_start = content.rfind(b"\n", 0, match.start()) + 1
            line_end = content.find(b"\n", match.end())
            line_end = len(content) if line_end < 0 else line_end
            position = min(line_end + 1, len(content))
            yield position, _shown(content, line_start, line_end, match.start())


def _shown(content: bytes, line_start: int, line_end: int, match_start: int) -> str:
    start = max(line_start, match_start - _SHOWN_AROUND_MATCH)
    end = min(line_end, start + 2 * _SHOWN_AROUND_MATCH)
    text = content[start:end].decode(errors="replace").removesuffix("\r")
    return f"{'…' if start > line_start else ''}{text}{'…' if end < line_end else ''}"
