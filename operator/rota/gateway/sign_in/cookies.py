"""Keeps a little state in encrypted cookies, so that any replica can answer any request."""

import hashlib
import json
import time
from datetime import timedelta
from typing import Any

from aiohttp import web
from joserfc import jwe
from joserfc.errors import JoseError
from joserfc.jwk import OctKey

_HEADER = {"alg": "dir", "enc": "A256GCM", "zip": "DEF"}
_ALGORITHMS = list(_HEADER.values())
# Browsers drop a cookie of over 4,096 bytes, counted with its name.
_MAX_LENGTH = 4000


class CookieTooLargeError(Exception):
    pass


class SealedCookie:
    def __init__(self, name: str, secret: str, lifetime: timedelta) -> None:
        # With this prefix, browsers let no other host and no unencrypted page set the cookie.
        self._name, self._seconds = f"__Host-{name}", int(lifetime.total_seconds())
        # Each cookie has a key of its own, so that one cannot be passed off as another.
        self._key = OctKey.import_key(hashlib.sha256(f"{name}\0{secret}".encode()).digest())

    def write(self, response: web.StreamResponse, content: dict[str, Any]) -> None:
        plain = json.dumps(content | {"expires": time.time() + self._seconds})
        if len(sealed := jwe.encrypt_compact(dict(_HEADER), plain, self._key, _ALGORITHMS)) > _MAX_LENGTH:
            raise CookieTooLargeError
        self._set(response, sealed, self._seconds)

    def read(self, request: web.Request) -> dict[str, Any] | None:
        """Return the content, or None if the cookie is missing, forged or too old."""
        try:
            plain = jwe.decrypt_compact(request.cookies.get(self._name, ""), self._key, _ALGORITHMS).plaintext
        except (JoseError, ValueError, LookupError, TypeError):
            return None
        content: dict[str, Any] = json.loads(plain or "{}")
        return content if content.pop("expires", 0) > time.time() else None

    def clear(self, response: web.StreamResponse) -> None:
        self._set(response, "", 0)

    def _set(self, response: web.StreamResponse, value: str, seconds: int) -> None:
        response.set_cookie(self._name, value, max_age=seconds, secure=True, httponly=True, samesite="Lax")
