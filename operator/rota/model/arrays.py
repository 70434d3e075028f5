"""Arrays among outputs and values. An array is always held as a string of compact JSON."""

import hashlib
import json
from typing import Any

from rota.resources.values import MAX_VALUE_LENGTH

MAX_ARRAY_BYTES = 1_000_000
"""The most that one array may take. A ConfigMap, through which a pod gets it, holds 1 MiB."""


def to_json_text(value: object) -> str:
    """Raises ValueError for NaN and infinity, which JSON lacks."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def read_array(text: str) -> list[Any] | None:
    """Return the array that the text holds, or None if it holds anything else."""
    try:
        array = json.loads(text)
        # This refuses what Python reads but a pod or PostgreSQL could not be given: NaN, and half a surrogate pair.
        to_json_text(array).encode()
    except (ValueError, RecursionError):
        return None
    return array if isinstance(array, list) else None


def fits_in_variable(text: str) -> bool:
    return len(text) <= MAX_VALUE_LENGTH and len(text.encode()) <= 2 * MAX_VALUE_LENGTH


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
