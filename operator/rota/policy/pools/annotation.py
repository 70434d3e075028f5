"""The annotation that records a pod's pool slots, from which the slots in use are rebuilt after a lost database."""

import json
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from rota.resources.base import GROUP

POOLS_ANNOTATION = f"{GROUP}/pools"

_Path = Annotated[str, StringConstraints(max_length=317, pattern=r"^[-a-z0-9]+/[-.a-z0-9]+$")]
_Slots = Annotated[int, Field(ge=1, le=10**6)]
_CLAIMS: TypeAdapter[dict[str, int]] = TypeAdapter(Annotated[dict[_Path, _Slots], Field(max_length=64)])


def pools_annotation(claims: Mapping[str, int]) -> dict[str, str]:
    return {POOLS_ANNOTATION: json.dumps(claims, separators=(",", ":"))} if claims else {}


def read_claims(annotation: str | None) -> dict[str, int]:
    """Return the slots by the path of the pool. Text that Rota cannot have written claims nothing."""
    try:
        return _CLAIMS.validate_json(annotation) if annotation else {}
    except ValidationError:
        return {}
