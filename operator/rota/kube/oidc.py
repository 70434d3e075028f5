"""Refreshes the token of a kubeconfig's `auth-provider: oidc`.

The client library can do this too, but without a CA in the kubeconfig it does not verify the provider's
certificate, and its asyncio version fails when there is one.
"""

import base64
import json
import ssl
import time
from typing import Any

import aiohttp

from rota.proxies import proxy_for

Json = dict[str, Any]

_EXPIRY_MARGIN_SECONDS = 10
_TIMEOUT = aiohttp.ClientTimeout(total=30)


def is_current(id_token: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(id_token.split(".")[1] + "=="))
        return bool(claims["exp"] > time.time() + _EXPIRY_MARGIN_SECONDS)
    except (ValueError, LookupError, TypeError):
        return False


async def refreshed_tokens(config: Json) -> dict[str, str]:
    """Return the new `id-token` and `refresh-token`. Raises ValueError."""
    if missing := [key for key in ("refresh-token", "client-id", "idp-issuer-url") if not config.get(key)]:
        raise ValueError(f"its OIDC token has expired, and it has no {missing[0]}; log in again")
    issuer = config["idp-issuer-url"].rstrip("/")
    tls = ssl.create_default_context(
        cafile=config.get("idp-certificate-authority"),
        cadata=base64.b64decode(config.get("idp-certificate-authority-data", "")).decode() or None,
    )
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    secret = config.get("client-secret")
    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls), timeout=_TIMEOUT, raise_for_status=True
        ) as session:
            async with session.get(
                f"{issuer}/.well-known/openid-configuration", proxy=proxy_for(issuer)
            ) as response:
                endpoint = (await response.json())["token_endpoint"]
            credentials = base64.b64encode(f"{config['client-id']}:{secret}".encode()).decode()
            async with session.post(
                endpoint,
                data=form if secret else form | {"client_id": config["client-id"]},
                headers={"Authorization": f"Basic {credentials}"} if secret else None,
                proxy=proxy_for(endpoint),
            ) as response:
                granted = await response.json()
        return {
            "id-token": granted["id_token"],
            "refresh-token": granted.get("refresh_token") or config["refresh-token"],
        }
    except (aiohttp.ClientError, TimeoutError, KeyError) as error:
        cause = "its answer is incomplete" if isinstance(error, KeyError) else str(error) or "timed out"
        raise ValueError(f"{issuer} did not refresh its OIDC token ({cause}); log in again") from error
