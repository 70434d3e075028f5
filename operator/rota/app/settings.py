"""The operator's settings. Each can be given as a flag or as a ROTA_* environment variable."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, PlainValidator, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from rota.kube.connection import own_namespace
from rota.resources.errors import SpecError
from rota.resources.values import Duration
from rota.store.session import connection_options

_SHORTEST_LEASE = timedelta(seconds=2)


class SettingError(Exception):
    """The operator cannot start. The message is one line, written for the person who started it."""


class Address(NamedTuple):
    host: str
    port: int


def _parse_address(text: str) -> Address:
    host, colon, port = text.strip().rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:8180, or :8180 for all interfaces")
    return Address(host.strip("[]"), int(port))


def _check_namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise ValueError(f'"{text}" is not the name of a namespace')
    return text


def _check_database_url(url: str) -> str:
    if not url and not os.environ.keys() & {"PGHOST", "PGHOSTADDR", "PGDATABASE", "PGSERVICE"}:
        raise ValueError("is required: a URL such as postgresql://user:password@host/rota")
    connection_options(url)
    return url


def _check_lease_duration(duration: timedelta) -> timedelta:
    if duration < _SHORTEST_LEASE:
        raise ValueError("must be at least 2s")
    return duration


Namespace = Annotated[str, AfterValidator(_check_namespace)]
_ANY_CASE = BeforeValidator(lambda text: text.strip().lower())
_SPLIT_LIST = BeforeValidator(lambda text: tuple(dict.fromkeys(text.replace(",", " ").split())))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ROTA_", env_ignore_empty=True, str_strip_whitespace=True)

    database_url: Annotated[str, AfterValidator(_check_database_url)] = ""
    namespace: Namespace = Field(default_factory=lambda: own_namespace() or "default")
    watch_namespaces: Annotated[tuple[Namespace, ...], NoDecode, _SPLIT_LIST] = Field(
        (), validate_default=False
    )
    listen: Annotated[Address, NoDecode, PlainValidator(_parse_address)] = Field(
        Address("127.0.0.1", 8180), validate_default=False
    )
    report_url: HttpUrl | None = None
    max_running: int | None = Field(None, ge=0)
    lease_duration: Annotated[Duration, AfterValidator(_check_lease_duration)] = timedelta(seconds=5)
    pod_linger: Duration = timedelta(minutes=1)
    max_finished_pods: int = Field(2000, ge=0)
    receivers_file: Path | None = None
    per_job_metrics: bool = True
    metrics_objects_per_namespace: int = Field(1000, ge=1)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"
    log_format: Annotated[Literal["json", "text"], _ANY_CASE] = "json"


def read_settings(flags: Mapping[str, Any]) -> Settings:
    """Combine the flags with the environment. A flag whose value is None was not given. Raises SettingError."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as invalid:
        name = str(invalid.errors()[0]["loc"][0])
        raise SettingError(f"{setting_label(name)}: {SpecError.first_of(invalid).cause}") from None


def setting_label(name: str) -> str:
    """Return a setting's variable and flag, for use in an error message."""
    return f"ROTA_{name.upper()} (--{name.replace('_', '-')})"
