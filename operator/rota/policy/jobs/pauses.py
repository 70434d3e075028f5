"""Reads the annotations that pause a Job, JobFlow or JobSchedule, and describes a pause in a status."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from rota.model.custom_object import Pause, Why
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.resources.base import GROUP
from rota.resources.values import FAR_FUTURE, StoredInstant, format_instant


class PauseAnnotations(NamedTuple):
    until: str
    reason: str
    by: str


OWN_PAUSE = PauseAnnotations(f"{GROUP}/paused-until", f"{GROUP}/pause-reason", f"{GROUP}/paused-by")
# A maintenance window has other annotations, so that it can begin and end without touching a pause that was there.
MAINTENANCE = PauseAnnotations(
    f"{GROUP}/maintenance-until", f"{GROUP}/maintenance-reason", f"{GROUP}/maintenance-by"
)
CATCH_UP = f"{GROUP}/maintenance-catch-up"

_INSTANT: TypeAdapter[datetime] = TypeAdapter(StoredInstant)
_MAX_NOTE_LENGTH = 253


def read_pause(annotations: Mapping[str, str]) -> Pause | None:
    """Return the object's own pause or its maintenance window, whichever ends last."""
    own = _read(annotations, OWN_PAUSE)
    if (window := read_maintenance(annotations)) is None or own is None:
        return own or window
    return replace(own, shorter=window) if own.until >= window.until else replace(window, shorter=own)


def read_maintenance(annotations: Mapping[str, str]) -> Pause | None:
    if (window := _read(annotations, MAINTENANCE)) is None:
        return None
    return replace(
        window, is_maintenance=True, catches_up=annotations.get(CATCH_UP, "").strip().lower() == "true"
    )


def _read(annotations: Mapping[str, str], names: PauseAnnotations) -> Pause | None:
    if (text := annotations.get(names.until)) is None:
        return None
    reason = storable(annotations.get(names.reason, ""), _MAX_NOTE_LENGTH) or None
    by = storable(annotations.get(names.by, ""), _MAX_NOTE_LENGTH) or None
    if until := _read_instant(text.strip()):
        return Pause(until=until, reason=reason, by=by)
    return Pause(until=FAR_FUTURE, reason=reason, by=by, unreadable=storable(text, 64))


def _annotation_of(pause: Pause) -> str:
    return MAINTENANCE.until if pause.is_maintenance else OWN_PAUSE.until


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
        f'{_annotation_of(pause)}: "{pause.unreadable}" is not an instant such as 2027-01-04T08:00:00Z.'
        " It is paused until the annotation is corrected or removed",
    )


def why_paused(pause: Pause) -> Why:
    until = (
        f"{_annotation_of(pause)} is corrected"
        if pause.unreadable is not None
        else format_instant(pause.until)
    )
    by = f" by {pause.by}" if pause.by else ""
    return Why(Reason.PAUSED, f"Paused{by} until {until}" + (f": {pause.reason}" if pause.reason else ""))
