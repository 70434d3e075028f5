"""The ends of several containers' logs, within one size."""


class LogTails:
    """The longest gives way first, so a noisy sidecar cannot crowd out a short log."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.contents: dict[str, bytearray] = {}
        self.cut: set[str] = set()

    def add(self, container: str, chunk: bytes) -> None:
        self.contents.setdefault(container, bytearray()).extend(chunk)
        if sum(map(len, self.contents.values())) > self._limit:
            self._trim()

    def _trim(self) -> None:
        left = self._limit
        shortest_first = sorted(self.contents.items(), key=lambda item: len(item[1]))
        for index, (container, content) in enumerate(shortest_first):
            if (excess := len(content) - left // (len(shortest_first) - index)) > 0:
                del content[:excess]
                self.cut.add(container)
            left -= len(content)
