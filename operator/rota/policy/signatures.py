"""Reads and writes the annotations that say who resumed an object, or changed the priority of a run.

The value is a word that identifies the change, a space, and the username. The admission policy checks the username.
"""

from datetime import datetime

from rota.model.custom_object import Signature
from rota.model.text import storable
from rota.resources.base import GROUP
from rota.resources.values import format_instant

RESUMED_BY = f"{GROUP}/resumed-by"
"""The change is identified by the time at which the pause would have ended."""
PRIORITIZED_BY = f"{GROUP}/prioritized-by"
"""The change is identified by the generation that it gives the object."""

_LONGEST = 300


def read_signature(text: str | None) -> Signature | None:
    change, _, user = storable(text, _LONGEST).partition(" ") if text else ("", "", "")
    return Signature(change, user) if user else None


def write_signature(change: datetime | int, user: str) -> str:
    return f"{_as_word(change)} {user}"


def signer_of(change: datetime | int, signature: Signature | None) -> str | None:
    return signature.user if signature and signature.change == _as_word(change) else None


def _as_word(change: datetime | int) -> str:
    return format_instant(change) if isinstance(change, datetime) else str(change)
