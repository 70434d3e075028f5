"""Checks the signatures of service accounts' tokens with the cluster's public keys, which costs no request."""

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from rota.kube.api import Api, ApiError

_REFRESH_SECONDS = 60
_ALGORITHMS = ["RS256", "ES256", "ES384", "ES512"]


class AccountKeys:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._keys = KeySet([])
        self._read_at = -math.inf
        self._lock = asyncio.Lock()

    async def namespace_of(self, token: str) -> str | None:
        """Return the namespace of the account for which the cluster has signed this token, if it has.

        That does not make the token valid, because it may have expired or been revoked.
        """
        await self._refresh()
        try:
            claims = jwt.decode(token, self._keys, algorithms=_ALGORITHMS).claims
            return str(claims["kubernetes.io"]["namespace"])
        except (JoseError, ValueError, LookupError, TypeError, RecursionError):
            return None

    async def _refresh(self) -> None:
        async with self._lock:
            if time.monotonic() > self._read_at + _REFRESH_SECONDS:
                self._read_at = time.monotonic()
                with suppress(ApiError, JoseError, ValueError):
                    document: Any = await self._api.request("GET", "/openid/v1/jwks", timeout=1)
                    self._keys = KeySet.import_key_set(document)
