"""The functions with which a job reports to the operator.

None of them raises an exception, and only `flush` waits for the network. A value that the operator would
refuse is left out, with a logged warning. That also happens outside a pod, so the mistake shows before it
reaches a cluster.
"""

import logging
import re

from .ledger import ReportBuffer
from .process import process

logger = logging.getLogger("rota_sdk")

_MAX_TEXT_LENGTH = 2048
_MAX_OUTPUTS = 64
_MAX_OUTPUT_BYTES = 16 * 1024
_MAX_CHECKPOINT_BYTES = 32 * 1024
_OUTPUT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def set_progress(done: float, total: float = 1000) -> None:
    """Shows `done` out of `total` as the run's progress."""
    thousandths = 1000 if done >= total else int(1000 * done / total) if 0 < done < total else 0
    process.record(lambda buffer: buffer.fields.update(progress=thousandths))


def set_summary(text: str) -> None:
    """Sets the message that the run's status shows."""
    summary = storable_text(text)
    process.record(lambda buffer: buffer.fields.update(message=summary))


def set_output(name: str, value: str | int) -> None:
    """Publishes a result, which later tasks of a flow receive."""

    def add(buffer: ReportBuffer) -> None:
        outputs = buffer.fields.get("outputs", {}) | {name: value}
        size = sum(len(f"{key}{item}".encode()) for key, item in outputs.items())
        if len(outputs) > _MAX_OUTPUTS or size > _MAX_OUTPUT_BYTES:
            logger.warning("The output %r is left out: a run has at most 64 outputs, of 16 KiB in all", name)
        else:
            buffer.fields["outputs"] = outputs

    if not (isinstance(name, str) and _OUTPUT_NAME.fullmatch(name)):
        logger.warning("The output %r is left out: name it like an environment variable", name)
    elif not (_is_integer(value) or _is_storable(value)):
        logger.warning("The output %r is left out: it must be an integer, or text without NUL", name)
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


def _is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def _is_storable(value: object) -> bool:
    return isinstance(value, str) and not _UNSTORABLE.search(value)
