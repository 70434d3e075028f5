"""Stores measurements as they are made, with a file for each scenario and a line for each round."""

import json
import math
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.cpu import Usage


def percentile(values: Iterable[float], share: float) -> float:
    """Return the percentile by nearest rank, so that it is always one of the values."""
    ordered = sorted(values)
    return ordered[max(0, math.ceil(round(share * len(ordered), 9)) - 1)]


def delay_figures(delays: Sequence[float]) -> dict[str, Any]:
    return {
        "count": len(delays),
        "median": statistics.median(delays),
        "p99": percentile(delays, 0.99),
        "curve": [percentile(delays, step / 20) for step in range(21)],
    }


class Recorder:
    """Records a scenario's results. The first new result replaces those of earlier runs."""

    def __init__(self, directory: Path, scenario: str) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._path = directory / f"{scenario}.jsonl"
        self._lines: list[str] = []

    def add(self, case: str, usage: Usage, **figures: Any) -> None:
        cpu = {name: seconds for name, seconds in sorted(usage.own.items()) if seconds >= 0.02}
        line = _rounded({"case": case, "foreign_cores": usage.foreign_cores, **figures, "cpu": cpu})
        self._lines.append(json.dumps(line) + "\n")
        self._path.write_text("".join(self._lines))
        print(" ", *(f"{name}={value}" for name, value in line.items() if name != "curve"), flush=True)


class Results:
    def __init__(self, directory: Path) -> None:
        self._rounds: dict[str, list[dict[str, Any]]] = {}
        for path in sorted(directory.glob("*.jsonl")):
            for line in map(json.loads, path.read_text().splitlines()):
                self._rounds.setdefault(f"{path.stem}/{line['case']}", []).append(line)

    def __contains__(self, case: str) -> bool:
        return case in self._rounds

    def rounds(self, case: str) -> list[dict[str, Any]]:
        """Return the rounds of a case, which is named `scenario/case`. Raise KeyError if it was not measured."""
        return self._rounds[case]

    def median(self, case: str, figure: str) -> float:
        return float(statistics.median(measurement[figure] for measurement in self.rounds(case)))


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(f"{value:.4g}") if isinstance(value, float) else value
