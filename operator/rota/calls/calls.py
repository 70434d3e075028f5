"""`call`, `submit_many` and `as_completed`, over whatever sends a request to Rota."""

import json
import math
import re
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any
from urllib.parse import quote

from .errors import InvalidError, NotFoundError, RotaError, UnavailableError, WaitTimeoutError
from .runs import FinishedRun, Parameters, parameters_as_text, read_finished_run

_RUNS_PER_REQUEST = 250
_BYTES_PER_REQUEST = 512 * 1024
_NAMES_PER_REQUEST = 10_000
_SECONDS_PER_REQUEST = 25
# While other names wait for their turn, one slow run must not keep their results back for long. But each request
# costs the leader about 0.2 s, because it looks every name up.
_SECONDS_PER_PART = 3
_PATIENCE_SECONDS = 60
_ROW_IN_MESSAGE = re.compile(r"^runs\[(\d+)\]\.")


class _Retries:
    """Waits between the tries of a request, and gives up after a minute without progress."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._since: float | None = None
        self._pause = 0.0

    def note_progress(self) -> None:
        self._since = None
        self._pause = 0

    def wait_after(self, error: UnavailableError) -> None:
        now = time.monotonic()
        self._since = self._since or now
        if now >= min(self._since + _PATIENCE_SECONDS, self._deadline):
            raise error
        self._pause = min(max(2 * self._pause, 0.05), 1)
        time.sleep(min(self._pause, self._deadline - now))


class Calls(ABC):
    """The calls for Jobs that have `worker`. They create no JobRun, and several threads may make them at once."""

    namespace: str

    @abstractmethod
    def _post(self, path: str, body: bytes) -> Generator[bytes, None, None]:
        """Sends one request, and yields the lines of the answer. Raises RotaError."""

    def call(
        self,
        job: str,
        parameters: Parameters | None = None,
        *,
        group: str | None = None,
        priority: int | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
        namespace: str | None = None,
    ) -> FinishedRun:
        """Submits a run, and returns it once it has finished, however it ended. `timeout` is in seconds."""
        deadline = _deadline_after(timeout)
        run = _encode_run(parameters, group, priority, idempotency_key)
        try:
            answer = self._submit(job, [run], namespace, deadline, waits=True)
        except InvalidError as error:
            raise InvalidError(_ROW_IN_MESSAGE.sub("", str(error))) from None
        if answer["finished"]:
            return read_finished_run(answer["finished"][0])
        try:
            (finished,) = self._results(answer["names"], namespace, deadline)
        except RotaError as error:
            error.submitted = answer["names"]
            raise
        return finished

    def submit_many(
        self,
        job: str,
        rows: Iterable[Parameters],
        *,
        groups: str | Iterable[str] | None = None,
        priority: int | None = None,
        idempotency_keys: Iterable[str] | None = None,
        namespace: str | None = None,
    ) -> list[str]:
        """Submits a run for each row of parameters, and returns their names in the same order.

        `groups` is one group for all runs, or one for each. While the Job's queue is full, this waits for room.
        An error has the names of the runs that were submitted before it in `submitted`.
        """
        rows = list(rows)
        row_groups = [groups] * len(rows) if isinstance(groups, str) else _one_each(groups, rows, "groups")
        keys = _one_each(idempotency_keys, rows, "idempotency_keys")
        runs = [
            _encode_run(row, group, priority, key)
            for row, group, key in zip(rows, row_groups, keys, strict=True)
        ]
        names: list[str] = []
        try:
            while len(names) < len(runs):
                part = _first_that_fit(runs[len(names) : len(names) + _RUNS_PER_REQUEST])
                names += self._submit(job, part, namespace, math.inf, waits=False)["names"]
        except RotaError as error:
            message = _ROW_IN_MESSAGE.sub(lambda row: f"rows[{len(names) + int(row[1])}]: ", str(error))
            error.args = (message,)
            error.submitted = names
            raise
        return names

    def as_completed(
        self, names: Iterable[str], *, timeout: float | None = None, namespace: str | None = None
    ) -> Iterator[FinishedRun]:
        """Yields each of these runs once, as soon as it has finished. `timeout` is in seconds, for all of them."""
        if isinstance(names, str):
            raise InvalidError("names: give a list of names, not one name", field="names")
        return self._results(names, namespace, _deadline_after(timeout))

    def _submit(
        self, job: str, runs: Sequence[str], namespace: str | None, deadline: float, *, waits: bool
    ) -> dict[str, Any]:
        """Every try has the same id, so one whose answer was lost has started nothing that the next one repeats."""
        path = f"{self._root(namespace)}/jobs/{quote(job, safe='')}/submit"
        request_id = secrets.token_hex(16)
        retries = _Retries(deadline)
        while True:
            seconds = _seconds_until(deadline, _SECONDS_PER_REQUEST) if waits else 0
            body = f'{{"id":"{request_id}","waitSeconds":{seconds},"runs":[{",".join(runs)}]}}'
            try:
                return _decode(b"".join(self._post(path, body.encode())))
            except UnavailableError as error:
                retries.wait_after(error)

    def _results(self, names: Iterable[str], namespace: str | None, deadline: float) -> Iterator[FinishedRun]:
        unfinished = dict.fromkeys(names)
        retries = _Retries(deadline)
        while unfinished:
            part = list(islice(unfinished, _NAMES_PER_REQUEST))
            longest = _SECONDS_PER_REQUEST if len(part) == len(unfinished) else _SECONDS_PER_PART
            body = json.dumps({"names": part, "waitSeconds": _seconds_until(deadline, longest)})
            try:
                with closing(self._post(f"{self._root(namespace)}/results", body.encode())) as lines:
                    for line in map(_decode, lines):
                        retries.note_progress()
                        for fields in line["finished"]:
                            del unfinished[fields["name"]]
                            yield read_finished_run(fields)
                        if line["unknown"]:
                            raise NotFoundError(f'Rota knows no run "{line["unknown"][0]}"')
            except UnavailableError as error:
                retries.wait_after(error)
            if unfinished and time.monotonic() >= deadline:
                first = next(iter(unfinished))
                others = f" and {len(unfinished) - 1} more" if len(unfinished) > 1 else ""
                raise WaitTimeoutError(f"gave up waiting for {first}{others} to finish")
            for name in part:
                if name in unfinished:
                    unfinished[name] = unfinished.pop(name)

    def _root(self, namespace: str | None) -> str:
        return f"/api/v1/namespaces/{quote(namespace or self.namespace, safe='')}"


def _encode_run(
    parameters: Parameters | None, group: str | None, priority: int | None, key: str | None
) -> str:
    fields = {"group": group, "priority": priority, "idempotencyKey": key}
    given = {name: value for name, value in fields.items() if value is not None}
    return json.dumps({"parameters": parameters_as_text(parameters), **given})


def _one_each(values: Iterable[str] | None, rows: Sequence[object], field: str) -> Sequence[str | None]:
    if values is None:
        return [None] * len(rows)
    listed = list(values)
    if isinstance(values, str) or len(listed) != len(rows):
        raise InvalidError(f"{field}: give a list with one for each of the {len(rows)} rows", field=field)
    return listed


def _first_that_fit(runs: Sequence[str]) -> Sequence[str]:
    size = 0
    for count, run in enumerate(runs):
        size += len(run)
        if count and size > _BYTES_PER_REQUEST:
            return runs[:count]
    return runs


def _decode(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except ValueError:
        raise UnavailableError("Rota's answer was cut short") from None


def _deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


def _seconds_until(deadline: float, longest: float) -> float:
    return round(max(0, min(deadline - time.monotonic(), longest)), 3)
