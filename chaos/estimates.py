"""Measures how far the first `expectedFinishTime` of each run is from its real end."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import psycopg

from chaos.records import Poller

_ESTIMATED = """SELECT key,
        CASE WHEN is_cycle THEN 'cycles' WHEN holds_slot THEN 'runs in progress' ELSE 'queued runs' END,
        extract(epoch FROM clock_timestamp())::float, extract(epoch FROM expected_finish_time)::float
    FROM live_runs WHERE expected_finish_time IS NOT NULL AND namespace = ANY(%s)"""
_ENDED = """SELECT key, extract(epoch FROM finish_time)::float, successful FROM runs
    WHERE key = ANY(%s) AND finish_time IS NOT NULL"""
_POLL_SECONDS = 1


class Estimate(NamedTuple):
    subject: str
    time: float
    expected: float


class Error(NamedTuple):
    subject: str
    seconds: float
    time_left: float
    """How long the run really went on after the estimate was seen."""


class EstimateRecorder(Poller):
    """Only runs that succeed count, because an estimate is of the time that the whole work takes."""

    def __init__(self, url: Callable[[], str], namespaces: Sequence[str]) -> None:
        self.errors: list[Error] = []
        self._namespaces = list(namespaces)
        self._open: dict[str, Estimate] = {}
        super().__init__(url, _POLL_SECONDS)

    def poll(self, connection: psycopg.Connection) -> None:
        for key, *estimate in connection.execute(_ESTIMATED, [self._namespaces]):
            self._open.setdefault(key, Estimate(*estimate))
        for key, finish_time, successful in connection.execute(_ENDED, [list(self._open)]):
            subject, time, expected = self._open.pop(key)
            if successful:
                self.errors.append(Error(subject, abs(finish_time - expected), finish_time - time))


def summarize(errors: Sequence[Error]) -> Iterator[str]:
    for subject in sorted({error.subject for error in errors}):
        own = [error for error in errors if error.subject == subject]
        seconds = sorted(error.seconds for error in own)
        time_left = statistics.median(error.time_left for error in own)
        yield (
            f"The estimates of {len(own)} {subject} were off by {statistics.median(seconds):.1f} s in the median and"
            f" {seconds[len(seconds) * 9 // 10]:.1f} s at p90, with a median of {time_left:.1f} s left"
        )
