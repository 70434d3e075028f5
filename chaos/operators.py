"""Starts operators from a source tree."""

import os
import sys
from pathlib import Path
from typing import Any

from sandbox.operator_process import OperatorProcess

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "operator"


def start_operator(log: Path, *, source: Path = SOURCE, skew: float = 0, **settings: Any) -> OperatorProcess:
    return OperatorProcess(
        log,
        command=(sys.executable, "-m", "chaos.launcher", str(skew)),
        environment={"PYTHONPATH": os.pathsep.join(map(str, (source, ROOT)))},
        **settings,
    )


def load() -> str:
    return f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
