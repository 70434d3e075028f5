"""Translates Argo's `when`, in which values are pasted into the text before it is read, into CEL."""

import json
import re

from rota.importers.argo.values import PhaseOf, Piece, Scope, Value, fixed_text, read_value
from rota.resources.errors import SpecError

_OPERAND = r"""(?:'[^']*'|"[^"]*"|(?:\{\{[^{}]*\}\}|[\w./:-])+)"""
_TOKEN = re.compile(
    rf"\s*(?:(?P<link>&&|\|\||[()])|(?P<left>{_OPERAND})(?:\s*(?P<operator>[=!<>]=|[=!]~|[<>])\s*(?P<right>{_OPERAND}))?)"
)
_NUMBER = re.compile(r"-?[0-9]{1,15}([.][0-9]+)?")


def translate_condition(text: str, scope: Scope, path: str) -> str:
    """Handles comparisons that are joined by && and ||. Raises SpecError for anything else."""
    text, position, parts = text.strip(), 0, []
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise SpecError(
                path, f'cannot be translated from "{text[position:][:40].strip()}" on; write it in CEL'
            )
        position = token.end()
        if token["link"]:
            parts.append(token["link"])
            continue
        left, right = (
            read_value(_unquoted(side), scope, path) for side in (token["left"], token["right"] or "true")
        )
        is_quoted = any((side or "").startswith(("'", '"')) for side in (token["left"], token["right"]))
        parts.append(_comparison(left, token["operator"] or "==", right, path, is_quoted=is_quoted))
    return " ".join(parts)


def _comparison(left: Value, operator: str, right: Value, path: str, *, is_quoted: bool) -> str:
    first, second = _as_string(left, path), _as_string(right, path)
    if operator in ("=~", "!~"):
        return f"{'!' if operator == '!~' else ''}{first}.matches({second})"
    has_number = any(_NUMBER.fullmatch(fixed_text(side) or "") for side in (left, right))
    if not is_quoted and (has_number or operator not in ("==", "!=")):
        return f"double({first}) {operator} double({second})"
    return f"{first} {operator} {second}"


def _as_string(value: Value, path: str) -> str:
    def written(piece: Piece) -> str:
        if isinstance(piece, str):
            return json.dumps(piece, ensure_ascii=False)
        if isinstance(piece, PhaseOf):
            return f'tasks["{piece.task}"].phase'
        if piece.only_in_pod:
            raise SpecError(path, "uses a variable that only a pod has")
        return f"values.{piece.name}"

    if (text := fixed_text(value)) is not None:
        return written(text)
    return written(value[0]) if len(value) == 1 else f"({' + '.join(map(written, value))})"


def _unquoted(operand: str) -> str:
    return operand[1:-1] if operand.startswith(("'", '"')) else operand
