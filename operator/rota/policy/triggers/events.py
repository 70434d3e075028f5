"""Reads an event from an HTTP request."""

import codecs
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from typing import Any
from urllib.parse import parse_qs, unquote

from rota.resources.errors import SpecError
from rota.resources.trigger import HttpSource

MAX_BODY_BYTES = 1024 * 1024
UNUSABLE_CHARACTER = "\uffff"
"""Stands for a NUL or half of a surrogate pair. The CEL library cuts a string at the first, and fails on the second."""

_MAX_DEPTH = 64
_UNUSABLE = re.compile("[\0\ud800-\udfff]")
_SECRET_HEADERS = re.compile(r"(proxy-)?authorization|cookie|.*signature.*")
_STRUCTURED_CLOUD_EVENT = "application/cloudevents+json"
_FORM = "application/x-www-form-urlencoded"
# Python has other codecs too, some of which take quadratic time.
_CHARSETS = ("utf-8", "utf-16", "ascii", "iso8859", "cp125")
_REQUIRED_ATTRIBUTES = ("specversion", "id", "source", "type")


@dataclass(frozen=True, slots=True)
class Event:
    body: Any
    headers: Mapping[str, str] = field(default_factory=dict)
    default_key: str | None = None
    """What identifies the event if the trigger has no `key`."""

    @property
    def is_ping(self) -> bool:
        """Whether this is only GitHub's test of a webhook that has just been set up."""
        return self.headers.get("x-github-event") == "ping"


def event_from_request(
    content: bytes, header_lines: Iterable[tuple[str, str]], source: HttpSource | None = None
) -> Event:
    """Raises SpecError for a body that cannot be read. A CloudEvent looks the same in both of its HTTP modes."""
    headers: dict[str, str] = {}
    header_lines = list(header_lines)
    for given_name, value in header_lines:
        if not _SECRET_HEADERS.fullmatch(name := given_name.lower()):
            value = unquote(value) if name.startswith("ce-") else value
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    content_type = Message()
    content_type["content-type"] = headers.get("content-type", "")
    media_type = content_type.get_content_type() if headers.get("content-type") else ""
    body = _read_body(content, media_type, content_type.get_content_charset() or "utf-8")
    if media_type == _STRUCTURED_CLOUD_EVENT:
        body, attributes = _split_cloud_event(body)
        headers |= attributes
    headers = usable(headers)
    signature = source.signature if source else None
    key = _signed_key(signature.format, content, header_lines) if signature else _key_in(headers)
    return Event(usable(body), headers, key)


def _read_body(content: bytes, media_type: str, charset: str) -> Any:
    if media_type == "application/cloudevents-batch+json":
        raise SpecError("body", "is a batch of CloudEvents; send one event in each request")
    try:
        if not codecs.lookup(charset).name.startswith(_CHARSETS):
            raise LookupError
        return _read_text(content.decode(charset).removeprefix("\ufeff"), media_type, charset)
    except LookupError:
        raise SpecError("body", "has a charset that Rota does not read; send UTF-8") from None
    except UnicodeDecodeError:
        raise SpecError("body", f"is not {charset.upper()}") from None


def _read_text(text: str, media_type: str, charset: str) -> Any:
    if not text.strip():
        return {}
    looks_like_json = text.lstrip().startswith(("{", "["))
    # curl calls its data a form unless it is told otherwise.
    if media_type.endswith("json") or (media_type in (_FORM, "") and looks_like_json):
        return _read_json(text)
    if media_type == _FORM:
        return _read_form(text, charset)
    # Some senders, such as Amazon SNS, call their JSON plain text.
    with suppress(SpecError):
        if looks_like_json:
            return _read_json(text)
    return text


def _read_form(text: str, charset: str) -> Any:
    given = parse_qs(text, keep_blank_values=True, encoding=charset, errors="strict")
    fields = {name: values if len(values) > 1 else values[0] for name, values in given.items()}
    # This is how GitHub sends JSON by default.
    if fields.keys() == {"payload"} and isinstance(payload := fields["payload"], str):
        return _read_json(payload) if payload.lstrip().startswith(("{", "[")) else fields
    return fields


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(by_name := dict(members)) < len(members):
        ((name, _),) = Counter(name for name, _ in members).most_common(1)
        raise ValueError(f"it has the key {json.dumps(name[:60])} more than once")
    return by_name


def _read_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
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


def _signed_key(signature_format: str, content: bytes, header_lines: Iterable[tuple[str, str]]) -> str | None:
    """Take the key only from what is signed. Otherwise a captured request could be replayed under another."""
    if signature_format == "GitHub":
        return hashlib.sha256(content).hexdigest()
    # Of several such headers, the first is the one that has been verified.
    return next((value.strip() for name, value in header_lines if name.lower() == "webhook-id"), None)


def _key_in(headers: Mapping[str, str]) -> str | None:
    cloud_event = f"{headers.get('ce-source', '')} {headers['ce-id']}" if headers.get("ce-id") else None
    given = headers.get("idempotency-key", "").strip()
    return given or cloud_event or headers.get("webhook-id") or headers.get("x-github-delivery") or None


def usable(value: Any, depth: int = 0) -> Any:
    """Return the value in a form that the CEL library keeps exactly."""
    if isinstance(value, str):
        return _UNUSABLE.sub(UNUSABLE_CHARACTER, value)
    if isinstance(value, dict | list):
        if depth == _MAX_DEPTH:
            raise SpecError("body", f"is nested more than {_MAX_DEPTH} levels deep")
        if isinstance(value, list):
            return [usable(item, depth + 1) for item in value]
        return {usable(name): usable(item, depth + 1) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise SpecError("body", "has a number that is too large, or is not a number")
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**63 else value
