"""Checks a request's bearer token or signature."""

import hashlib
import hmac
from collections.abc import Mapping

from rota.receivers.definitions import signing_key
from rota.receivers.webhook import signature_headers

# The Standard Webhooks specification asks for a limit, so that a captured request cannot be sent again later.
_TIMESTAMP_TOLERANCE_SECONDS = 300


def why_token_fails(headers: Mapping[str, str], sha256: str) -> str | None:
    scheme, _, token = headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        return "the request has no header Authorization: Bearer"
    digest = hashlib.sha256(_bytes(token.strip())).hexdigest()
    return None if hmac.compare_digest(digest, sha256.lower()) else "the bearer token is wrong"


def why_github_signature_fails(headers: Mapping[str, str], body: bytes, secret: str) -> str | None:
    if (given := headers.get("X-Hub-Signature-256")) is None:
        return "the request has no header X-Hub-Signature-256"
    expected = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    return (
        None
        if hmac.compare_digest(_bytes(given.strip().lower()), _bytes(expected))
        else "the signature is wrong"
    )


def why_standard_signature_fails(
    headers: Mapping[str, str], body: bytes, secret: str, now: float
) -> str | None:
    names = ("webhook-id", "webhook-timestamp", "webhook-signature")
    if missing := [name for name in names if not headers.get(name, "").isascii() or not headers.get(name)]:
        return f"the request has no header {missing[0]}"
    message_id, timestamp, signatures = (headers[name].strip() for name in names)
    if not (
        timestamp.isdecimal()
        and len(timestamp) < 20
        and abs(now - int(timestamp)) <= _TIMESTAMP_TOLERANCE_SECONDS
    ):
        return f"webhook-timestamp is not within {_TIMESTAMP_TOLERANCE_SECONDS} seconds of the present"
    try:
        key = signing_key(secret)
    except ValueError:
        return "the installation's key is not in base64, which this format needs"
    expected = signature_headers(key=key, message_id=message_id, timestamp=int(timestamp), body=body)
    matches = any(hmac.compare_digest(given, expected["webhook-signature"]) for given in signatures.split())
    return None if matches else "the signature is wrong"


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
