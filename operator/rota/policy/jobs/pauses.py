"""Reads the annotations that pause a Job, JobFlow or JobSchedule, and describes a pause in a status."""

from collections.abc import Mapping
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from rota.model.custom_object import Pause, Why
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.resources.base import GROUP
from rota.resources.values import FAR_FUTURE, StoredInstant, format_instant

PAUSED_UNTIL = f"{GROUP}/paused-until"
PAUSE_REASON = f"{GROUP}/pause-reason"
PAUSED_BY = f"{GROUP}/paused-by"

_INSTANT: TypeAdapter[datetime] = TypeAdapter(StoredInstant)
_MAX_NOTE_LENGTH = 253


def read_pause(annotations: Mapping[str, str]) -> Pause | None:
    if (text := annotations.get(PAUSED_UNTIL)) is None:
        return None
    reason, by = (
        storable(annotations.get(key, ""), _MAX_NOTE_LENGTH) or None for key in (PAUSE_REASON, PAUSED_BY)
    )
    if until := _read_instant(text.strip()):
        return Pause(until=until, reason=reason, by=by)
    return Pause(until=FAR_FUTURE, reason=reason, by=by, unreadable=storable(text, 64))


def _read_instant(text: str) -> datetime | None:
    try:
        # pydantic would take a bare number, such as a year, for seconds since 1970.
        return _INSTANT.validate_python(text) if ":" in text else None
    except ValidationError:
        return None


def in_force(pause: Pause | None, now: datetime) -> Pause | None:
    return pause if pause and now < pause.until else None


def pause_problem(pause: Pause | None) -> Why | None:
    """Return the problem to report if the pause annotation is not a valid time."""
    if pause is None or pause.unreadable is None:
        return None
    return Why(
        Reason.INVALID_PAUSE,
        f'{PAUSED_UNTIL}: "{pause.unreadable}" is not an instant such as 2027-01-04T08:00:00Z.'
        " It is paused until the annotation is corrected or removed",
    )


def why_paused(pause: Pause) -> Why:
    until = f"{PAUSED_UNTIL} is corrected" if pause.unreadable is not None else format_instant(pause.until)
    by = f" by {pause.by}" if pause.by else ""
    return Why(Reason.PAUSED, f"Paused{by} until {until}" + (f": {pause.reason}" if pause.reason else ""))
