"""Sets up a run for one unit test of a job's code."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Any
from unittest.mock import patch

from .ledger import ReportBuffer
from .process import process
from .run import read_run

_TYPES = {str: "String", int: "Integer", float: "Number", bool: "Boolean", date: "Date"}


@contextmanager
def fresh_run(parameters: Mapping[str, object] | None = None, **variables: str) -> Iterator[dict[str, Any]]:
    """Gives the block a run of its own, and yields the report that the code in it makes. Nothing is sent.

    `variables` are further variables of the pod, such as `ROTA_CHECKPOINT="3"`.
    """
    parameters = parameters or {}
    environment = {name: text for name, text in os.environ.items() if not name.startswith("ROTA_")}
    for name, value in parameters.items():
        environment[name] = str(value).lower() if isinstance(value, bool) else str(value)
    environment["ROTA_PARAMETERS"] = ",".join(
        f"{name}:{_TYPES[type(value)]}" for name, value in parameters.items()
    )
    buffer = ReportBuffer()
    with (
        patch.dict(os.environ, environment | variables, clear=True),
        patch.multiple(process, reporter=None, unsent=buffer),
    ):
        read_run.cache_clear()
        try:
            yield buffer.fields
        finally:
            read_run.cache_clear()
