"""The functions with which a job reports to the operator.

None of them raises an exception, and only `flush` waits for the network. A value that the operator would
refuse is left out, with a logged warning. That also happens outside a pod, so the mistake shows before it
reaches a cluster.
"""

import json
import logging
import os
import re
from contextlib import suppress
from typing import Any

from .endpoint import encode
from .ledger import ReportBuffer
from .process import process

logger = logging.getLogger("rota_sdk")

_MAX_TEXT_LENGTH = 2048
_MAX_OUTPUTS = 64
_MAX_OUTPUT_BYTES = 16 * 1024
_LARGE_ARRAY_BYTES = 4096
_MAX_ARRAY_BYTES = 1_000_000
_MAX_CHECKPOINT_BYTES = 32 * 1024
_OUTPUT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class _Array(list[Any]):
    """A list that is known to be valid JSON."""


def set_progress(done: float, total: float = 1000) -> None:
    """Shows `done` out of `total` as the run's progress."""
    thousandths = 1000 if done >= total else int(1000 * done / total) if 0 < done < total else 0
    process.record(lambda buffer: buffer.fields.update(progress=thousandths))


def set_summary(text: str) -> None:
    """Sets the message that the run's status shows."""
    summary = storable_text(text)
    process.record(lambda buffer: buffer.fields.update(message=summary))


def set_output(name: str, value: str | int | list[Any] | tuple[Any, ...]) -> None:
    """Publishes a result, which later tasks of a flow receive. A list must hold only what JSON can."""

    def add(buffer: ReportBuffer) -> None:
        outputs = buffer.fields.get("outputs", {}) | {name: value}
        if _outputs_fit(outputs):
            buffer.fields["outputs"] = outputs
        else:
            logger.warning(
                "The output %r is left out: a run has at most 64 outputs, of 16 KiB in all. A flow's task without"
                " shards or forEach may also have 1 MB of large lists",
                name,
            )

    if isinstance(value, list | tuple):
        # The copy keeps later changes to the list from reaching the report.
        with suppress(TypeError, ValueError, RecursionError):
            value = _Array(json.loads(json.dumps(value, ensure_ascii=False, allow_nan=False).encode()))
    if not (isinstance(name, str) and _OUTPUT_NAME.fullmatch(name)):
        logger.warning("The output %r is left out: name it like an environment variable", name)
    elif not (_is_integer(value) or _is_storable(value) or isinstance(value, _Array)):
        logger.warning("The output %r is left out: it must be an integer, text without NUL, or a list", name)
    else:
        process.record(add)


def count_error(level: int, count: int = 1) -> None:
    """Counts errors of a level from 0 to 99, for the Job's `outcome.errorLevels`."""

    def add(buffer: ReportBuffer) -> None:
        totals = buffer.fields.setdefault("errors", {})
        totals[f"{level:d}"] = totals.get(f"{level:d}", 0) + count

    if _is_integer(level) and _is_integer(count) and 0 <= level <= 99 and count >= 0:
        process.record(add)
    else:
        logger.warning(
            "%r errors of level %r are left out: give a count, and a level of 0 to 99", count, level
        )


def save_checkpoint(checkpoint: str) -> None:
    """Saves the point from which a retry or a resumed run should continue."""
    if not _is_storable(checkpoint) or len(checkpoint.encode()) > _MAX_CHECKPOINT_BYTES:
        logger.warning("A checkpoint is left out: it must be text without NUL, of at most 32 KiB")
    elif process.reporter:
        process.reporter.record(lambda buffer: buffer.fields.update(checkpoint=checkpoint))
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
        size = len(encode(value) if isinstance(value, list) else str(value).encode())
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
