"""Formats the results as a table, beside their targets."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from benchmarks.results import Results

Figure = tuple[str, str]
"""A case and the name of one of its figures."""


@dataclass(frozen=True)
class Line:
    work: str
    figure: Figure
    unit: str
    beside: Figure | None = None
    """If this is set, the target applies to the ratio of `figure` to this one."""
    most: float | None = None
    least: float | None = None

    def row(self, median: Callable[[str, str], float]) -> tuple[str, ...]:
        """Return the cells of this line. Raise KeyError if it was not measured."""
        value = median(*self.figure)
        measured, unit = f"{value:.3g} {self.unit}", self.unit
        if self.beside:
            value, unit = value / (other := median(*self.beside)), "times"
            measured += f" beside {other:.3g}: {value:.3g} times"
        if self.most is not None:
            return self.work, measured, f"at most {self.most:g} {unit}", _met(value <= self.most)
        if self.least is not None:
            return self.work, measured, f"at least {self.least:g} {unit}", _met(value >= self.least)
        return self.work, measured, "", ""


def _met(met: bool) -> str:
    return "yes" if met else "**no**"


_BURST: Figure = ("burst/rota", "p99")
_WORKER_RATE: Figure = ("workers/rota", "per_second")
_IN_A_ROW: Figure = ("workers/rota-in-a-row", "seconds")
_LINES = (
    Line(
        "1,000 due at once, p99: Rota beside the bare client", _BURST, "s", ("burst/bare", "p99"), most=1.15
    ),
    Line(
        "Their CPU time in Rota and PostgreSQL, beside the API server's",
        ("burst/rota", "cpu_share"),
        "times",
        most=0.3,
    ),
    Line("SQL round trips before a lone tick's pod", ("round-trips/rota", "before_pod"), "", most=12),
    Line("The same for its whole run", ("round-trips/rota", "whole_run"), "", most=60),
    Line("The tuned CronJob controller beside Rota", ("burst/tuned", "p99"), "s", _BURST, least=3),
    Line(
        "The default CronJob controller beside Rota",
        ("default-cronjob/default", "p99"),
        "s",
        _BURST,
        least=30,
    ),
    Line("10,000 due at once beside 1,000", ("ten-thousand/rota", "p99"), "s", _BURST, most=11),
    Line(
        "One schedule beside one CronJob, median",
        ("lone/rota", "median"),
        "s",
        ("lone/default", "median"),
        0.2,
    ),
    Line("One tenant's tick during another's 5,000", ("neighbour/rota", "delay"), "s", most=0.5),
    Line(
        "Whole runs beside tuned batch/v1 Jobs",
        ("throughput/rota", "per_second"),
        "a second",
        ("throughput/tuned", "per_second"),
        least=1.5,
    ),
    Line(
        "API writes for each of them",
        ("throughput/rota", "writes"),
        "",
        ("throughput/tuned", "writes"),
        most=1,
    ),
    Line("Their CPU time, beside the API server's", ("throughput/rota", "cpu_share"), "times", most=0.2),
    Line("10,000 idle Jobs with schedules: memory", ("idle/rest", "megabytes"), "MB", most=300),
    Line("Their share of a core", ("idle/rest", "percent"), "%", most=2),
    Line("Their API writes, the Lease aside", ("idle/rest", "writes"), "writes", most=0),
    Line("From a cold start to firing", ("idle/cold", "seconds"), "s", most=15),
    Line("A launch during a scrape of them, median", ("idle/scraped", "median"), "s"),
    *(
        Line(f"{work} at full size beside a tenth", ("sizes/full", name), unit, ("sizes/tenth", name), most)
        for work, name, unit, most in (
            ("One fire", "fire", "ms", 2),
            ("One dispatch", "dispatch", "ms", 2),
            ("One page of history", "page", "ms", 2),
            ("Peak memory", "megabytes", "MB", 10),
        )
    ),
    Line(
        "One dispatch with 1,000 pools beside a tenth",
        ("pool-sizes/full", "dispatch"),
        "ms",
        ("pool-sizes/tenth", "dispatch"),
        2,
    ),
    *(
        Line(f"5,000 runs on a worker beside {peer}", _WORKER_RATE, "a second", beside, least=2)
        for peer in ("procrastinate", "DBOS")
        for beside in [(f"workers/{peer.lower()}", "per_second")]
    ),
    Line("40 in a row beside DBOS", _IN_A_ROW, "s", ("workers/dbos", "seconds"), most=1),
    Line("40 in a row beside procrastinate", _IN_A_ROW, "s", ("workers/procrastinate", "seconds")),
    Line("A flow of 40 beside 40 in a row", ("workers/chain", "seconds"), "s", _IN_A_ROW, most=3),
    Line("From a due time to the function, median", ("worker-ticks/alone", "median"), "s", most=0.015),
    Line("The same, at least", ("worker-ticks/alone", "least"), "s", least=0),
    Line("A tenant's latest tick during another's flood", ("worker-ticks/neighbour", "worst"), "s", most=0.5),
    Line(
        "100,000 runs on a worker beside 5,000",
        ("worker-sizes/large", "per_second"),
        "a second",
        ("worker-sizes/small", "per_second"),
        least=0.8,
    ),
    Line(
        "The leader's memory after them",
        ("worker-sizes/large", "megabytes"),
        "MB",
        ("worker-sizes/small", "megabytes"),
    ),
    Line("Tasks of 50 ms in 128 slots", ("worker-sizes/50ms", "per_second"), "a second"),
    Line("Tasks of 5 s in 128 slots", ("worker-sizes/5s", "per_second"), "a second"),
    Line("Tasks with 100 KB of log", ("worker-sizes/log", "per_second"), "a second"),
    Line("Longest pause in an upgrade from the first release", ("upgrade/first", "pause"), "s", most=10),
    Line("The same from the second release", ("upgrade/second", "pause"), "s", most=10),
    Line(
        "A local flow of 20 tasks beside Prefect",
        ("local-flow/rota", "seconds"),
        "s",
        ("local-flow/prefect", "seconds"),
        0.5,
    ),
    *(
        Line(f"{command} with {size} runs in history", (f"on-call/{case}", name), "s", most=1)
        for name, command in (
            ("report", "rota report"),
            ("why", "rota why"),
            ("template", "rota status -o yaml"),
            ("audit", "rota audit"),
            ("plan", "rota rerun --failed --dry-run"),
            ("rerun", "rota rerun RUN"),
            ("drain", "rota pause --all --drain of 200 Jobs"),
        )
        for case, size in (("tenth", "100,000"), ("full", "a million"))
    ),
    Line(
        "A loop over 10,000 logs beside a search",
        ("on-call/full", "loop"),
        "s",
        ("on-call/full", "search"),
        least=20,
    ),
    Line("The latest tick during a search of 100,000 logs", ("on-call/full", "worst_tick"), "s", most=0.5),
    Line("From a POST to its pod, median", ("post-to-pod/alone", "median"), "s", most=0.1),
    Line("The same during a flood of bad tokens", ("post-to-pod/flooded", "median"), "s", most=0.1),
    Line("From a freed pool slot to the next pod, median", ("pool-handover/rota", "median"), "s", most=0.2),
    Line("From a task's end to the next pod, median", ("flow-steps/small", "median"), "s", most=0.2),
    Line("The same in a flow of 1,000 tasks", ("flow-steps/large", "median"), "s", most=0.2),
    Line("The same after 10,000 items", ("flow-items/full", "next_pod"), "s", most=0.2),
    Line(
        "10,000 items beside 1,000", ("flow-items/full", "seconds"), "s", ("flow-items/tenth", "seconds"), 11
    ),
    Line(
        "1,000 sub-flows beside 100", ("sub-flows/full", "seconds"), "s", ("sub-flows/tenth", "seconds"), 12
    ),
    *(
        Line(
            f"50 real pods beside tuned CronJob's, to the container's start, {name}",
            ours,
            "s",
            theirs,
            most=1,
        )
        for name in ("median", "p99")
        for ours, theirs in [(("real-pods/rota", name), ("real-pods/tuned", name))]
    ),
    Line("50 prestarted pods, to the process's start, median", ("prestart/rota", "median"), "s", most=0.1),
    Line("The same, p99", ("prestart/rota", "p99"), "s", most=0.5),
    Line("Five released by the annotation, median", ("slower-releases/annotation", "median"), "s", most=2),
    Line("Five held in an init container, median", ("slower-releases/init", "median"), "s", most=2),
)


def table(results: Results) -> str:
    """Return a Markdown table of everything that was measured."""
    head = [("Work", "Measured", "Target", "Met"), ("---",) * 4]
    return "\n".join(f"| {' | '.join(row)} |" for row in (*head, *_rows(results)))


def _rows(results: Results) -> Iterator[tuple[str, ...]]:
    for line in _LINES:
        with suppress(KeyError):
            yield line.row(results.median)
