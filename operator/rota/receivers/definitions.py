"""The schema of the receivers file. No error message repeats a value, because any value may be a secret."""

import base64
import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from rota.resources import patterns
from rota.resources.values import NotifyEvent

from .namespaces import Namespaces, covers

_MIN_KEY_BYTES = 24
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_RESERVED_HEADERS = re.compile(r"webhook-(id|timestamp|signature)|content-(type|length)", re.IGNORECASE)


def signing_key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix("whsec_"), validate=True)


def _url_with_scheme(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError(f"must be a URL that starts with {schemes[0]}:// or {schemes[1]}://")
        return url

    return AfterValidator(check)


class _Definition(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, value: Any) -> Any:
        # extra="forbid" would quote the unknown key, and an indentation mistake can turn a secret URL into a
        # key.
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(value, dict):
            raise ValueError(f"must be a mapping; its keys are {', '.join(known)}")
        if value.keys() - known:
            raise ValueError(f"has an unknown key; the keys are {', '.join(known)}")
        if empty := [key for key in known if key in value and value[key] is None]:
            raise ValueError(f"{empty[0]} has no value")
        return value


class WebhookDefinition(_Definition):
    url: Annotated[str, _url_with_scheme("https", "http")] = Field(repr=False)
    secret: str = Field(repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)

    @field_validator("secret")
    @classmethod
    def _is_a_key(cls, secret: str) -> str:
        try:
            key = signing_key(secret)
        except ValueError:
            key = b""
        if len(key) < _MIN_KEY_BYTES:
            raise ValueError(
                f"must be whsec_ and at least {_MIN_KEY_BYTES} bytes in base64,"
                " as from `echo whsec_$(openssl rand -base64 32)`"
            )
        return secret

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, str]) -> dict[str, str]:
        if not all(_HEADER_NAME.fullmatch(name) and value.isprintable() for name, value in headers.items()):
            raise ValueError("a name or value holds a character that HTTP does not allow")
        if any(map(_RESERVED_HEADERS.fullmatch, headers)):
            raise ValueError("Content-Type, Content-Length and the signature's headers are set by Rota")
        return headers


class AppriseDefinition(_Definition):
    # Only the form of each URL is checked. A full check would load Apprise and all its plugins at startup.
    urls: list[Annotated[str, Field(pattern=patterns.URL_START)]] = Field(min_length=1, repr=False)


class AmqpDefinition(_Definition):
    url: Annotated[str, _url_with_scheme("amqps", "amqp")] = Field(repr=False)
    exchange: str = Field(default="", max_length=127)
    routing_key: str = Field(default="", alias="routingKey", max_length=255)

    @model_validator(mode="after")
    def _has_a_destination(self) -> Self:
        if not (self.exchange or self.routing_key):
            raise ValueError("needs an exchange, or a routingKey that names a queue")
        return self


class ReceiverDefinition(_Definition):
    webhook: WebhookDefinition | None = None
    apprise: AppriseDefinition | None = None
    amqp: AmqpDefinition | None = None
    namespaces: Namespaces
    details: bool = False
    default_events: dict[Annotated[str, Field(pattern=patterns.NAMESPACE_OR_STAR)], list[NotifyEvent]] = (
        Field(default={}, alias="defaultEvents")
    )
    """By namespace, the events of Jobs and flows without `notify` that it gets. "*" stands for all others."""

    def default_events_in(self, namespace: str) -> list[NotifyEvent]:
        if not covers(self.namespaces, namespace):
            return []
        return self.default_events.get(namespace, self.default_events.get("*", []))

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.webhook, self.apprise, self.amqp)) != 1:
            raise ValueError("needs exactly one of webhook, apprise and amqp")
        if not all(covers(self.namespaces, name) for name in self.default_events.keys() - {"*"}):
            raise ValueError("defaultEvents names a namespace that is not among its namespaces")
        return self
