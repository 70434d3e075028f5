"""Stops the loops of a CEL expression once they have used their processor time.

An estimate of nested loops has to assume the worst of every round, and so would refuse ordinary filters. Instead,
the body of each loop is rewritten to ask first whether there is time left.
"""

import re
import time
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cel_expr_python import cel

_FUNCTION = "rota_out_of_time"
_STRING_OR_COMMENT = r"""
    //[^\n]*
    | (?:[bB][rR]|[rR][bB]?) (?: \"\"\"[\s\S]*?\"\"\" | '''[\s\S]*?''' | "[^"]*" | '[^']*' )
    | \"\"\"(?:\\[\s\S]|[^\\])*?\"\"\" | '''(?:\\[\s\S]|[^\\])*?''' | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
"""
_LOOP_HEAD = r"\b(?:all|exists|exists_one|map|filter)\s*\(\s*\w+\s*,"
_TOKEN = re.compile(rf"{_STRING_OR_COMMENT} | (?P<head>{_LOOP_HEAD})", re.VERBOSE)


class Meter:
    """The processor time that the loops of one event's expressions may use."""

    def __init__(self, seconds: float) -> None:
        self._seconds_left = seconds
        self.has_run_out = False

    def __enter__(self) -> None:
        self._deadline = time.thread_time() + self._seconds_left
        self._token = _current.set(self)

    def __exit__(self, *details: object) -> None:
        _current.reset(self._token)
        self._seconds_left = self._deadline - time.thread_time()

    def check(self) -> bool:
        self.has_run_out = self.has_run_out or time.thread_time() > self._deadline
        return self.has_run_out


_current: ContextVar[Meter] = ContextVar("meter")


def extension() -> "cel.CelExtension":
    from cel_expr_python import cel

    overload = cel.Overload(
        _FUNCTION, return_type=cel.Type.BOOL, parameters=[], impl=lambda: _current.get().check()
    )
    return cel.CelExtension(_FUNCTION, functions=[cel.FunctionDecl(_FUNCTION, [overload])])


def with_metered_loops(text: str) -> tuple[str, int]:
    """Return the rewritten expression, and the number of its loops that are now metered."""
    heads = [token.end() for token in _TOKEN.finditer(text) if token["head"]]
    for end in reversed(heads):
        text = f"{text[:end]} {_FUNCTION}() ? dyn(false) : {text[end:]}"
    return text, len(heads)
