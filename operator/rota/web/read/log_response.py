"""Writes an attempt's stored logs as the JSON of a Page[LogRecord], one piece at a time.

Each piece is read in a transaction of its own, so no database connection waits for a slow reader.
"""

import codecs
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass

from pydantic_core import to_json

from rota.store.reading import logs
from rota.store.reading.logs import StoredLog
from rota.web.services import Services
from rota.web.streaming import BrokenResponseError, Write

# PostgreSQL decompresses a value from its beginning for each piece, so smaller pieces would cost it much more.
_PIECE_BYTES = 1024 * 1024
# JSON can take six times as much room as the bytes that it encodes.
_ENCODED_BYTES = 128 * 1024

_Read = Callable[[StoredLog, int, int], Awaitable[bytes]]


@dataclass(frozen=True)
class LogResponse:
    stored: Sequence[StoredLog]
    tail: int | None

    async def send(self, write: Write, services: Services, owner: Hashable) -> None:
        async def read(log: StoredLog, start: int, size: int) -> bytes:
            async with (
                services.read_connections.place(owner, queue_anyway=True),
                services.pool.transaction() as session,
            ):
                content = await logs.piece(session, log, start, size)
            if content is None:
                raise BrokenResponseError
            return content

        await write(b'{"items":[')
        for index, log in enumerate(self.stored):
            start = None if self.tail is None else await _start_of_tail(read, log, self.tail)
            fields = {
                "container": log.container,
                "truncated": log.broke_off or (log.truncated and start is None),
                "brokeOff": log.broke_off,
                "alone": len(self.stored) == 1,
            }
            await write((b"," if index else b"") + to_json(fields).removesuffix(b"}") + b',"text":"')
            await _send_text(write, read, log, start or 0)
            await write(b'"}')
        await write(b"]}")


async def _start_of_tail(read: _Read, log: StoredLog, lines: int) -> int | None:
    """Return the offset of the last `lines` lines, or None if the log has no more lines than that."""
    if lines == 0:
        return log.size
    # The last byte is left out, because a newline there ends the last line and begins no other.
    for end in range(log.size - 1, 0, -_PIECE_BYTES):
        start = max(0, end - _PIECE_BYTES)
        piece = await read(log, start, end - start)
        if (newlines := piece.count(b"\n")) >= lines:
            return start + _after_newline_from_end(piece, lines)
        lines -= newlines
    return None


def _after_newline_from_end(piece: bytes, number: int) -> int:
    """Return the offset after the newline that has this number, counted from the end.

    It searches by halving, because splitting could make a million objects.
    """
    return bisect_left(range(len(piece) + 1), True, key=lambda offset: piece.count(b"\n", offset) < number)


async def _send_text(write: Write, read: _Read, log: StoredLog, start: int) -> None:
    # The decoder keeps a character whole when it lies across two pieces.
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for offset in range(start, log.size, _PIECE_BYTES):
        piece = await read(log, offset, _PIECE_BYTES)
        for part in range(0, len(piece), _ENCODED_BYTES):
            await write(to_json(decoder.decode(piece[part : part + _ENCODED_BYTES]))[1:-1])
    await write(to_json(decoder.decode(b"", final=True))[1:-1])
