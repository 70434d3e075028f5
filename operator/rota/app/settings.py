"""The operator's settings. Each can be given as a flag or as a ROTA_* environment variable."""

import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, HttpUrl, ValidationError

from rota.app.process_settings import Namespace, ProcessSettings, SettingError
from rota.kube.connection import own_namespace
from rota.resources.errors import SpecError
from rota.resources.values import Duration
from rota.store.session import connection_options

_SHORTEST_LEASE = timedelta(seconds=2)


def _check_database_url(url: str) -> str:
    if not url and not os.environ.keys() & {"PGHOST", "PGHOSTADDR", "PGDATABASE", "PGSERVICE"}:
        raise ValueError("is required: a URL such as postgresql://user:password@host/rota")
    connection_options(url)
    return url


def _check_lease_duration(duration: timedelta) -> timedelta:
    if duration < _SHORTEST_LEASE:
        raise ValueError("must be at least 2s")
    return duration


class Settings(ProcessSettings):
    database_url: Annotated[str, AfterValidator(_check_database_url)] = ""
    namespace: Namespace = Field(default_factory=lambda: own_namespace() or "default")
    report_url: HttpUrl | None = None
    gateway_url: HttpUrl | None = None
    max_running: int | None = Field(None, ge=0)
    lease_duration: Annotated[Duration, AfterValidator(_check_lease_duration)] = timedelta(seconds=5)
    pod_linger: Duration = timedelta(minutes=1)
    max_finished_pods: int = Field(2000, ge=0)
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
