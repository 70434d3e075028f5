"""Reads an event from an HTTP request, or builds one from a run that has finished."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote

from rota.model.run import Run
from rota.resources.errors import SpecError
from rota.resources.values import format_instant

MAX_BODY_BYTES = 1024 * 1024
UNUSABLE_CHARACTER = "\uffff"
"""Stands for a NUL or half of a surrogate pair. The CEL library cuts a string at the first, and fails on the second."""

_MAX_DEPTH = 64
_UNUSABLE = re.compile("[\0\ud800-\udfff]")
_SECRET_HEADERS = re.compile(r"(proxy-)?authorization|cookie|.*signature.*")
_STRUCTURED_CLOUD_EVENT = "application/cloudevents+json"
_REQUIRED_ATTRIBUTES = ("specversion", "id", "source", "type")


@dataclass(frozen=True, slots=True)
class Event:
    body: Any
    headers: Mapping[str, str] = field(default_factory=dict)
    default_key: str | None = None
    """What identifies the event if the trigger has no `key`."""


def event_from_request(content: bytes, header_lines: Iterable[tuple[str, str]]) -> Event:
    """Raises SpecError for a body that cannot be read. A CloudEvent looks the same in both of its HTTP modes."""
    headers: dict[str, str] = {}
    for given_name, value in header_lines:
        if not _SECRET_HEADERS.fullmatch(name := given_name.lower()):
            value = unquote(value) if name.startswith("ce-") else value
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    body = _read_body(content, media_type)
    if media_type == _STRUCTURED_CLOUD_EVENT:
        body, attributes = _split_cloud_event(body)
        headers |= attributes
    headers = _usable(headers)
    return Event(_usable(body), headers, _key_in(headers))


def event_from_run(run: Run) -> Event:
    body = {
        "name": run.name,
        "phase": run.phase.value,
        "reason": run.reason and run.reason.value,
        "scheduledTime": format_instant(run.scheduled_time),
        "group": run.group_name,
        "parameters": run.request.parameters,
        "outputs": run.outputs,
    }
    # A cycle that is repaired finishes again, with a higher attempt.
    return Event(_usable(body), default_key=f"{run.key}/{run.attempt}" if run.is_cycle else run.key)


def _read_body(content: bytes, media_type: str) -> Any:
    if media_type == "application/cloudevents-batch+json":
        raise SpecError("body", "is a batch of CloudEvents; send one event in each request")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SpecError("body", "is not UTF-8") from None
    if not text.strip():
        return {}
    # curl calls its data a form unless it is told otherwise.
    if media_type.endswith("json") or text.lstrip().startswith(("{", "[")):
        return _read_json(text)
    if media_type != "application/x-www-form-urlencoded":
        return text
    fields = dict(parse_qsl(text, keep_blank_values=True))
    # This is how GitHub sends JSON by default.
    return _read_json(fields["payload"]) if fields.keys() == {"payload"} else fields


def _read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = (
            "it is nested too deeply" if isinstance(error, RecursionError) else str(error).partition(";")[0]
        )
        raise SpecError("body", f"is not valid JSON: {cause}") from None


def _split_cloud_event(envelope: Any) -> tuple[Any, dict[str, str]]:
    for name in _REQUIRED_ATTRIBUTES:
        if not (isinstance(envelope, dict) and isinstance(envelope.get(name), str)):
            raise SpecError("body", f"is not a CloudEvent, because it has no {name}")
    if "data_base64" in envelope:
        raise SpecError("body", "has data_base64; send the data as JSON or as text")
    attributes = {
        f"ce-{name.lower()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in envelope.items()
        if name != "data" and isinstance(value, str | int)
    }
    return envelope.get("data", {}), attributes


def _key_in(headers: Mapping[str, str]) -> str | None:
    cloud_event = f"{headers.get('ce-source', '')} {headers['ce-id']}" if headers.get("ce-id") else None
    given = headers.get("idempotency-key", "").strip()
    return given or cloud_event or headers.get("webhook-id") or headers.get("x-github-delivery") or None


def _usable(value: Any, depth: int = 0) -> Any:
    """Return the value in a form that the CEL library keeps exactly."""
    if isinstance(value, str):
        return _UNUSABLE.sub(UNUSABLE_CHARACTER, value)
    if isinstance(value, dict | list):
        if depth == _MAX_DEPTH:
            raise SpecError("body", f"is nested more than {_MAX_DEPTH} levels deep")
        if isinstance(value, list):
            return [_usable(item, depth + 1) for item in value]
        return {_usable(name): _usable(item, depth + 1) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise SpecError("body", "has a number that is too large, or is not a number")
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**63 else value
