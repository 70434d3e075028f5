"""Reads the current run from the environment variables that Rota sets."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from .process import process

_PARSERS: dict[str, Callable[[str], object]] = {
    "String": str,
    "Integer": int,
    "Number": float,
    "Boolean": {"true": True, "false": False}.__getitem__,
    "Date": date.fromisoformat,
}


@dataclass(frozen=True, kw_only=True)
class Run:
    """The run that this process belongs to.

    Outside a pod, the names are empty and it is the first attempt of a single shard, scheduled for now.
    """

    job: str
    name: str
    group: str
    node: str
    attempt: int
    scheduled_time: datetime
    scheduled_date: date
    last_success_time: datetime | None
    shard_index: int
    shard_count: int
    checkpoint: str | None
    parameters: Mapping[str, Any]


def current_run() -> Run:
    process.check_caller()
    return read_run()


@cache
def read_run() -> Run:
    variable = os.environ.get
    scheduled_time = _instant("ROTA_SCHEDULED_TIME") or datetime.now(UTC)
    scheduled_date = variable("ROTA_SCHEDULED_DATE")
    return Run(
        job=variable("ROTA_JOB", ""),
        name=variable("ROTA_RUN", ""),
        group=variable("ROTA_GROUP", "default"),
        node=variable("ROTA_NODE", ""),
        attempt=int(variable("ROTA_ATTEMPT", "1")),
        scheduled_time=scheduled_time,
        scheduled_date=date.fromisoformat(scheduled_date) if scheduled_date else scheduled_time.date(),
        last_success_time=_instant("ROTA_LAST_SUCCESS_TIME"),
        shard_index=int(variable("ROTA_SHARD_INDEX", "0")),
        shard_count=int(variable("ROTA_SHARD_COUNT", "1")),
        checkpoint=variable("ROTA_CHECKPOINT") or None,
        parameters=MappingProxyType(
            dict(_parameter(entry) for entry in variable("ROTA_PARAMETERS", "").split(",") if entry)
            | {name: _read_file_of(name) for name in variable("ROTA_FILE_PARAMETERS", "").split(",") if name}
        ),
    )


def _instant(name: str) -> datetime | None:
    text = os.environ.get(name)
    return datetime.fromisoformat(text) if text else None


def _read_file_of(name: str) -> str:
    """Reads a parameter that was too large for a variable."""
    return Path(os.environ[f"{name}_FILE"]).read_bytes().decode()


def _parameter(entry: str) -> tuple[str, object]:
    name, _, type_name = entry.strip().partition(":")
    try:
        return name, _PARSERS[type_name](os.environ[name])
    except (KeyError, ValueError):
        raise ValueError(
            f"ROTA_PARAMETERS lists {entry}, but the variable {name} holds no value of that type"
            f" (the types are {', '.join(_PARSERS)})"
        ) from None
