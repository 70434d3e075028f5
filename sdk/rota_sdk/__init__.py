"""The SDK that a job's own code imports, to read its run, report to the operator and mark safe points.

Importing this package installs a SIGTERM handler. It does so at import because only the main thread may
install one, and safe points are often first used in another thread.
"""

from .messages import message, transaction
from .reports import count_error, flush, save_checkpoint, set_output, set_progress, set_summary
from .run import Run, current_run
from .safe_points import request_stop, safe_point, stop_requested
from .shutdown import STOPPED_EXIT_CODE

__all__ = [
    "STOPPED_EXIT_CODE",
    "Run",
    "count_error",
    "current_run",
    "flush",
    "message",
    "request_stop",
    "safe_point",
    "save_checkpoint",
    "set_output",
    "set_progress",
    "set_summary",
    "stop_requested",
    "transaction",
]
