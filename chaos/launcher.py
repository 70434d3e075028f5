"""`python -m chaos.launcher SKEW operator` runs the operator with a wall clock that is SKEW seconds off.

On SIGUSR1 it writes the numbers of its asyncio tasks and of its live objects to the file PID.counts.
"""

import asyncio
import ctypes
import gc
import os
import runpy
import signal
import sys
import time
from datetime import datetime
from pathlib import Path


def _skew_clock(seconds: float) -> None:
    true_time = time.time
    time.time = lambda: true_time() + seconds
    # datetime is a built-in type, and a subclass in its place would upset pydantic and psycopg.
    attributes = gc.get_referents(vars(datetime))[0]
    attributes["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime))


def _count(*_: object) -> None:
    gc.collect()  # Uncollected garbage would make the count vary by a fifth.
    tasks = sum(type(value) is asyncio.Task and not value.done() for value in gc.get_objects())
    Path(f"{os.getpid()}.counts").write_text(f"{tasks} {sys.getallocatedblocks()}\n")


if __name__ == "__main__":
    if skew := float(sys.argv.pop(1)):
        _skew_clock(skew)
    signal.signal(signal.SIGUSR1, _count)
    runpy.run_module("rota", run_name="__main__")
