"""Waits for conditions. The timeout is long, because it only decides how soon a failure is reported."""

import os
import time

_TIMEOUT = float(os.environ.get("TEST_PATIENCE_SECONDS", "90"))


def eventually(condition, timeout=_TIMEOUT, describe=None):
    """Call `condition()` until it returns a true value, and return that value."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {timeout} s: {describe() if describe else condition}")
        time.sleep(pause)
        pause = min(0.2, pause * 1.5)
    return value
