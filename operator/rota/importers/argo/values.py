"""Reads text that contains Argo's {{variables}}, and writes it as a Rota value or as a pod's field."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from rota.resources.errors import SpecError

_TAG = re.compile(r"\{\{(=.*?|\s*[-.\w]+\s*)\}\}", re.DOTALL | re.ASCII)
_ARGO_PREFIXES = (
    "=",
    "inputs.",
    "outputs.",
    "steps.",
    "tasks.",
    "workflow.",
    "cronworkflow.",
    "pod.",
    "node.",
    "lastRetry.",
)
_MAX_PIECES, _MAX_LENGTH = 1000, 256 * 1024


@dataclass(frozen=True)
class Reference:
    """A value that is known only when a cycle runs."""

    name: str
    default: str | None = None
    """For a parameter of the workflow: its value unless a cycle is given another."""
    only_in_pod: bool = False
    """Whether it is a variable that every pod has, and not a value of the flow."""


@dataclass(frozen=True)
class PhaseOf:
    task: str


Piece = str | Reference | PhaseOf
Value = tuple[Piece, ...]
Scope = Callable[[str], Value | None]


def read_value(text: str, scope: Scope, path: str) -> Value:
    """Replaces each variable by what the scope says. Like Argo, it leaves braces alone that are not Argo's."""
    pieces: list[Piece] = []
    for index, part in enumerate(_TAG.split(text)):
        name = part.strip()
        if index % 2 == 0:
            pieces.append(part)
        elif (value := scope(name)) is not None:
            pieces += value
        elif name.startswith(_ARGO_PREFIXES) or name.partition(".")[0] == "item":
            raise SpecError(path, f"{{{{{name[:80]}}}}} has no equivalent here")
        else:
            pieces.append(f"{{{{{part}}}}}")
        if (
            len(pieces) > _MAX_PIECES
            or sum(len(piece) for piece in pieces if isinstance(piece, str)) > _MAX_LENGTH
        ):
            raise SpecError(path, "is too long once its variables are written out")
    return tuple(piece for piece in pieces if piece != "")


def fixed_text(value: Value) -> str | None:
    """Returns the text of a value that is known now, and otherwise None."""
    texts = [piece for piece in value if isinstance(piece, str)]
    return "".join(texts) if len(texts) == len(value) else None


def as_flow_value(value: Value, path: str) -> str:
    def written(piece: Piece) -> str:
        if isinstance(piece, str):
            return piece.replace("{", "{{").replace("}", "}}")
        if isinstance(piece, PhaseOf) or piece.only_in_pod:
            raise SpecError(path, "uses a variable that Rota does not know at that point")
        return f"{{{piece.name}}}"

    return "".join(map(written, value))
