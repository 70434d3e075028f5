"""Splits a pod's log, requested with timestamps, into lines.

The kubelet answers 200 before it reads the log, and writes any later error into the body. Only the missing
timestamp distinguishes such an error from the container's own output.
"""

from collections.abc import AsyncIterator

_LONGEST_LINE = 1024 * 1024


class LogBrokeOffError(Exception):
    """The kubelet wrote an error into the log. Usually it says that the container has been removed."""


async def stamped_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[tuple[bytes, bytes]]]:
    """Yield batches of (timestamp, text). A very long line comes in several parts with the same timestamp."""
    partial_line = b""
    async for chunk in chunks:
        *complete_lines, partial_line = (partial_line + chunk).split(b"\n")
        lines: list[tuple[bytes, bytes]] = []
        try:
            lines.extend(_split_timestamp(line + b"\n") for line in complete_lines)
        except LogBrokeOffError:
            # The container's last lines may arrive in the same chunk as the error.
            yield lines
            raise
        if len(partial_line) > _LONGEST_LINE:
            lines.append(_split_timestamp(partial_line))
            partial_line = lines[-1][0] + b" "
        yield lines
    if partial_line:
        yield [_split_timestamp(partial_line)]


def _split_timestamp(line: bytes) -> tuple[bytes, bytes]:
    timestamp, _, text = line.partition(b" ")
    if not timestamp[:4].isdigit():
        raise LogBrokeOffError(line.decode(errors="replace"))
    return timestamp, text
