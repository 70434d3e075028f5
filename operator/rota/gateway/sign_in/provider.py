"""Signs a person in at an OpenID Connect provider, with the authorization code flow and PKCE."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError

from rota.gateway.settings import GatewaySettings

T = TypeVar("T")
Json = dict[str, Any]

CALLBACK_PATH = "/auth/callback"

_TIMEOUT_SECONDS = 10


class SignInError(Exception):
    """The message is for the person who tried to sign in."""


class _Client(OAuth2Mixin, OpenIDMixin, BaseApp):
    client_cls = OAuth2Session


class Provider:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings, self._callback = settings, settings.origin + CALLBACK_PATH
        secret = settings.oidc_client_secret
        self._client = _Client(
            FrameworkIntegration("oidc"),
            client_id=settings.oidc_client_id,
            client_secret=secret and secret.get_secret_value(),
            server_metadata_url=f"{str(settings.oidc_issuer).rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.replace(",", " ").split()])),
                "code_challenge_method": "S256",
                "default_timeout": _TIMEOUT_SECONDS,
                "verify": str(settings.oidc_ca_file) if settings.oidc_ca_file else True,
            },
        )

    async def begin(self) -> tuple[str, Json]:
        """Return where to send the browser, and what must be remembered until it comes back."""
        attempt = await _call(lambda: dict(self._client.create_authorization_url(self._callback)))
        return attempt.pop("url"), attempt

    async def finish(self, code: str, attempt: Mapping[str, str]) -> Json:
        """Exchange the code, and return the user in the form that a SubjectAccessReview takes."""

        def claims() -> Json:
            token = self._client.fetch_access_token(
                self._callback, code=code, code_verifier=attempt["code_verifier"]
            )
            issuer: Any = {"iss": {"essential": True, "values": [self._settings.oidc_issuer]}}
            return dict(self._client.parse_id_token(token, attempt["nonce"], claims_options=issuer) or {})

        return user_from_claims(await _call(claims), self._settings)


async def _call(function: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(function)
    except (AuthlibBaseError, JoseError, OSError, ValueError, RuntimeError) as error:
        raise SignInError(f"The identity provider could not be used: {error}") from error


def user_from_claims(claims: Mapping[str, Any], settings: GatewaySettings) -> Json:
    """Name the user and the groups as the API server does for the same token."""
    name, groups = claims.get(settings.oidc_username_claim), claims.get(settings.oidc_groups_claim) or []
    groups = [groups] if isinstance(groups, str) else groups
    if not (name and isinstance(name, str)):
        raise SignInError(f"The ID token has no claim {settings.oidc_username_claim}.")
    if not (isinstance(groups, list) and all(isinstance(group, str) for group in groups)):
        raise SignInError(f"The ID token's claim {settings.oidc_groups_claim} is not a list of names.")
    if settings.oidc_username_claim == "email" and claims.get("email_verified", True) is not True:
        raise SignInError("Your email address is not verified.")
    username = settings.oidc_username_prefix + name
    groups = [settings.oidc_groups_prefix + group for group in groups]
    if reserved := [entry for entry in (username, *groups) if entry.startswith("system:")]:
        raise SignInError(
            f"The name {reserved[0]} is refused, because Kubernetes reserves names with system:."
        )
    return {"username": username, "groups": [*groups, "system:authenticated"]}
