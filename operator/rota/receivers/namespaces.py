"""The list by which a receiver or a signing key says which namespaces may use it."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rota.resources import patterns

ALL = "*"


def _required(value: Any) -> Any:
    if value is None:
        raise ValueError(f'is required: list the namespaces that may use it, or write ["{ALL}"] for all')
    return value


Namespaces = Annotated[
    list[Annotated[str, Field(pattern=patterns.NAMESPACE_OR_STAR)]],
    BeforeValidator(_required),
    Field(default=None, validate_default=True),
]


def covers(namespaces: Collection[str], namespace: str) -> bool:
    return ALL in namespaces or namespace in namespaces
