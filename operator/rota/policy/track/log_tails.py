"""Keeps the ends of the logs of a pod's containers, within one shared size limit."""

from rota.model.text import storable

_SEARCHED_BYTES = 4096
_LONGEST_LAST_LINE = 200


class LogTails:
    """The log of each container.

    The longest is trimmed first, so a noisy sidecar cannot push out a short log.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.contents: dict[str, bytearray] = {}
        # The containers whose logs have lost their beginning.
        self.truncated: set[str] = set()
        # The containers whose logs could not be read to their end.
        self.broken_off: set[str] = set()

    @property
    def size(self) -> int:
        return sum(map(len, self.contents.values()))

    def add(self, container: str, chunk: bytes) -> None:
        self.contents.setdefault(container, bytearray()).extend(chunk)
        if self.size > self._limit:
            self.trim_to(self._limit)

    def break_off(self, container: str) -> None:
        self.add(container, b"")
        self.broken_off.add(container)

    def trim_to(self, size: int) -> None:
        bytes_left = size
        shortest_first = sorted(self.contents.items(), key=lambda item: len(item[1]))
        for index, (container, content) in enumerate(shortest_first):
            if (excess := len(content) - bytes_left // (len(shortest_first) - index)) > 0:
                del content[:excess]
                self.truncated.add(container)
            bytes_left -= len(content)


def last_line(content: bytes | bytearray) -> str | None:
    """Return the beginning of the log's last line that is not blank."""
    line = content[-_SEARCHED_BYTES:].rstrip().rpartition(b"\n")[2]
    return storable(line.decode(errors="replace").strip(), _LONGEST_LAST_LINE) or None
