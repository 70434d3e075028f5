"""Move a thread between network namespaces. A socket stays in the one where it was made."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_CURRENT = Path("/proc/thread-self/ns/net")
_libc = ctypes.CDLL(None, use_errno=True)

# This stays open, so that a thread inside one sandbox can still download files and start another sandbox.
ORIGINAL = Path(f"/proc/self/fd/{os.open(_CURRENT, os.O_RDONLY)}")


def of_process(pid: int) -> Path:
    return Path(f"/proc/{pid}/ns/net")


def is_current(namespace: Path) -> bool:
    return namespace.samefile(_CURRENT)


def enter(namespace: Path) -> None:
    if is_current(namespace):  # setns needs root, even to enter the current namespace.
        return
    with namespace.open("rb") as handle:
        if _libc.setns(handle.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(namespace))


@contextmanager
def inside(namespace: Path | None) -> Iterator[None]:
    """Enter the namespace for the length of the block. With None, stay in the current one."""
    with _CURRENT.open("rb") as previous:
        enter(namespace or _CURRENT)
        try:
            yield
        finally:
            enter(Path(f"/proc/self/fd/{previous.fileno()}"))
