"""The functions with which a job reports to the operator.

Only `flush` waits for the network. An output, an error count or a checkpoint that the operator would refuse raises
an exception. That also happens outside a pod, so the mistake shows before it reaches a cluster.
"""

import json
import os
import re
from typing import Any

from .endpoint import encode
from .ledger import ReportBuffer
from .process import process

_MAX_TEXT_LENGTH = 2048
_MAX_OUTPUTS = 64
_MAX_OUTPUT_BYTES = 16 * 1024
_LARGE_ARRAY_BYTES = 4096
_MAX_ARRAY_BYTES = 1_000_000
_MAX_CHECKPOINT_BYTES = 32 * 1024
_OUTPUT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def set_progress(done: float, total: float = 1000) -> None:
    """Shows `done` out of `total` as the run's progress."""
    thousandths = 1000 if done >= total else int(1000 * done / total) if 0 < done < total else 0
    process.record(lambda buffer: buffer.fields.update(progress=thousandths))


def set_summary(text: str) -> None:
    """Sets the message that the run's status shows."""
    summary = storable_text(text)
    process.record(lambda buffer: buffer.fields.update(message=summary))


def set_output(name: str, value: object) -> None:
    """Publishes a JSON value, which later tasks of a flow receive.

    Raises TypeError for a value that JSON cannot hold, and ValueError for one that Rota would refuse.
    """
    if not _OUTPUT_NAME.fullmatch(name):
        raise ValueError(f"name the output {name!r} like an environment variable, in up to 128 characters")
    if isinstance(value, str) and not _is_storable(value):
        raise ValueError(f"the output {name} must be valid Unicode without NUL")
    # The copy keeps later changes to the value from reaching the report.
    copy = json.loads(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())

    def add(buffer: ReportBuffer) -> None:
        outputs = buffer.fields.get("outputs", {}) | {name: copy}
        if not _outputs_fit(outputs):
            raise ValueError(
                f"the output {name} does not fit: a run has at most 64 outputs, of 16 KiB in all. A flow's task"
                " without shards or forEach may also have 1 MB of large lists"
            )
        buffer.fields["outputs"] = outputs

    process.record_or_raise(add)


def count_error(level: int, count: int = 1) -> None:
    """Counts errors of a level from 0 to 99, for the Job's `outcome.errorLevels`."""

    def add(buffer: ReportBuffer) -> None:
        totals = buffer.fields.setdefault("errors", {})
        totals[f"{level:d}"] = totals.get(f"{level:d}", 0) + count

    if not (_is_integer(level) and _is_integer(count) and 0 <= level <= 99 and count >= 0):
        raise ValueError(
            f"cannot count {count!r} errors of level {level!r}: give a count, and a level of 0 to 99"
        )
    process.record_or_raise(add)


def save_checkpoint(checkpoint: str) -> None:
    """Saves the point from which a retry or a resumed run should continue. Raises ValueError if Rota cannot."""
    if not _is_storable(checkpoint) or len(checkpoint.encode()) > _MAX_CHECKPOINT_BYTES:
        raise ValueError("a checkpoint must be text without NUL, of at most 32 KiB")
    process.record_or_raise(lambda buffer: buffer.fields.update(checkpoint=checkpoint))
    if process.reporter:
        # Write it at once, so that the checkpoint survives if the process is killed.
        process.reporter.write_termination_log()


def flush(timeout: float = 5) -> bool:
    """Waits for the operator to answer all reports so far, and returns False if it did not.

    This also happens when the process exits.
    """
    return process.reporter.flush(timeout) if process.reporter else True


def storable_text(text: object) -> str:
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", str(text)[:_MAX_TEXT_LENGTH])


def _outputs_fit(outputs: dict[str, Any]) -> bool:
    in_task = "ROTA_TASK_NAME" in os.environ or "ROTA_RUN" not in os.environ
    may_be_large = (
        in_task and "ROTA_ITEM_INDEX" not in os.environ and os.environ.get("ROTA_SHARD_COUNT", "1") == "1"
    )
    small = large = 0
    for name, value in outputs.items():
        size = len(value.encode() if isinstance(value, str) else encode(value))
        if may_be_large and isinstance(value, list) and size > _LARGE_ARRAY_BYTES:
            large += size
        else:
            small += size
        small += len(name)
    return len(outputs) <= _MAX_OUTPUTS and small <= _MAX_OUTPUT_BYTES and large <= _MAX_ARRAY_BYTES


def _is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def _is_storable(value: object) -> bool:
    return isinstance(value, str) and not _UNSTORABLE.search(value)
