"""The operator's settings. Each can be given as a flag or as a ROTA_* environment variable."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, ValidationError
from pydantic_settings import NoDecode

from rota.app.process_settings import ADDRESS, Address, Namespace, ProcessSettings, SettingError
from rota.kube.connection import own_namespace
from rota.resources.errors import SpecError
from rota.resources.values import Duration
from rota.store.session import DatabaseError, connection_options

_SHORTEST_LEASE = timedelta(seconds=2)


def _check_database_url(url: str) -> str:
    if not url and not os.environ.keys() & {"PGHOST", "PGHOSTADDR", "PGDATABASE", "PGSERVICE"}:
        raise ValueError("is required: a URL such as postgresql://user:password@host/rota")
    try:
        connection_options(url)
    except DatabaseError as error:
        raise ValueError(str(error)) from None
    return url


def _check_lease_duration(duration: timedelta) -> timedelta:
    if duration < _SHORTEST_LEASE:
        raise ValueError("must be at least 2s")
    return duration


def _parse_size(text: object) -> int:
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([kMGT]i?|Ki)?", str(text).strip())):
        raise ValueError("must be a size in bytes, written as in Kubernetes, such as 5Gi or 500M")
    unit = match[2] or ""
    power = " KMGT".index(unit[:1].upper()) if unit else 0
    return round(float(match[1]) * int((1024 if unit.endswith("i") else 1000) ** power))


ByteSize = Annotated[int, BeforeValidator(_parse_size), Field(gt=0)]


class Settings(ProcessSettings):
    database_url: Annotated[str, AfterValidator(_check_database_url)] = ""
    dump_before_upgrade: bool = False
    namespace: Namespace = Field(default_factory=lambda: own_namespace() or "default")
    tls_directory: Path | None = None
    plain_listen: Annotated[Address, NoDecode, ADDRESS] = Field(
        Address("127.0.0.1", 8181), validate_default=False
    )
    tls_url: HttpUrl | None = None
    report_url: HttpUrl | None = None
    gateway_url: HttpUrl | None = None
    admission_policy: bool = False
    admission_exemptions: bool = False
    max_running: int | None = Field(None, ge=0)
    lease_duration: Annotated[Duration, AfterValidator(_check_lease_duration)] = timedelta(seconds=5)
    pod_linger: Duration = timedelta(minutes=1)
    max_finished_pods: int = Field(2000, ge=0)
    max_log_storage: ByteSize | None = None
    max_run_storage: ByteSize | None = None
    max_cache_per_namespace: ByteSize = 128 * 2**20
    gate_image: str | None = None
    max_held_pods: int = Field(100, ge=0)
    receivers_file: Path | None = None
    per_job_metrics: bool = True
    metrics_objects_per_namespace: int = Field(1000, ge=1)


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
