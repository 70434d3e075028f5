"""Times the passes of the loops, so that the liveness probe can tell when a loop is stuck."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rota.telemetry import metrics

# Every wait inside a pass has a timeout, and all of those are far shorter than this.
_STUCK_SECONDS = 120

_pass_start_times: dict[str, float] = {}


@contextmanager
def timed_pass(loop: str) -> Iterator[None]:
    _pass_start_times[loop] = began = time.monotonic()
    try:
        yield
    finally:
        del _pass_start_times[loop]
        metrics.LOOP_PASS.labels(loop).observe(time.monotonic() - began)


def stuck_loops() -> list[str]:
    return [loop for loop, began in _pass_start_times.items() if time.monotonic() - began > _STUCK_SECONDS]
