"""The gateway's settings. Each is a ROTA_* environment variable."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, HttpUrl, SecretStr, ValidationError, model_validator
from pydantic_settings import NoDecode

from rota.app.process_settings import ADDRESS, Address, ProcessSettings, SettingError
from rota.resources.errors import SpecError
from rota.resources.values import Timeout

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_SHORTEST_SESSION_KEY = 32


def _is_secure(url: HttpUrl) -> bool:
    return url.scheme == "https" or url.host in _LOOPBACK


def _check_issuer(text: str) -> str:
    # The text is kept as it is, because it must equal the tokens' `iss` exactly.
    if not _is_secure(HttpUrl(text)):
        raise ValueError("must begin with https://")
    return text


class GatewaySettings(ProcessSettings):
    listen: Annotated[Address, NoDecode, ADDRESS] = Field(Address("127.0.0.1", 8280), validate_default=False)
    metrics_listen: Annotated[Address | None, NoDecode, ADDRESS] = Field(None, validate_default=False)
    keys_file: Path | None = None
    gateway_url: HttpUrl | None = None
    oidc_issuer: Annotated[str, AfterValidator(_check_issuer)] | None = None
    oidc_client_id: str = ""
    oidc_client_secret: SecretStr | None = None
    oidc_ca_file: Path | None = None
    oidc_scopes: str = "openid email profile"
    oidc_username_claim: str = "email"
    oidc_username_prefix: str = ""
    oidc_groups_claim: str = "groups"
    oidc_groups_prefix: str = ""
    session_key: SecretStr = SecretStr("")
    session_duration: Timeout = timedelta(hours=1)

    @model_validator(mode="after")
    def _sign_in_is_complete(self) -> Self:
        if self.oidc_issuer is None:
            if self.oidc_client_id:
                raise SpecError("oidc_issuer", "is required with ROTA_OIDC_CLIENT_ID")
            return self
        if not self.oidc_client_id:
            raise SpecError("oidc_client_id", "is required for signing in")
        if len(self.session_key.get_secret_value()) < _SHORTEST_SESSION_KEY:
            raise SpecError("session_key", f"must be at least {_SHORTEST_SESSION_KEY} random characters")
        url = self.gateway_url
        if url is None or url.path != "/" or not _is_secure(url):
            raise SpecError("gateway_url", "must be an https:// URL without a path, for signing in")
        return self

    @property
    def origin(self) -> str:
        return str(self.gateway_url).rstrip("/")


def read_gateway_settings(listen: str | None) -> GatewaySettings:
    try:
        return GatewaySettings(**({"listen": listen} if listen else {}))  # type: ignore[arg-type]
    except ValidationError as invalid:
        error = SpecError.first_of(invalid)
        raise SettingError(f"ROTA_{error.field.upper()}: {error.cause}") from None
