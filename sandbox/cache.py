"""Caches downloads, so that all sandboxes of a user share them."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

Progress = Callable[[str], object]


def silent(message: str) -> None:
    """Discard a progress message. This is the default `Progress`."""


def root() -> Path:
    if chosen := os.environ.get("ROTA_SANDBOX_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "rota-sandbox"


def public_root() -> Path:
    """Return a cache directory that every user can read. Other users cannot read one under root's home."""
    usual = root()
    if all(parent.stat().st_mode & 0o001 for parent in (usual, *usual.parents) if parent.exists()):
        return usual
    return Path("/var/cache/rota-sandbox")


def once(directory: Path, fill: Callable[[Path], object]) -> Path:
    """Have `fill` populate the directory, unless some process has already finished doing so."""
    # A marker file shows that the entry is complete. Renaming a finished directory would not work, because conda
    # packages have their final path written into them.
    marker = directory / ".complete"
    if marker.exists():
        return directory
    with _readable_by_all(), locked(directory):
        if not marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            marker.touch()
    return directory


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_name(f".{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fingerprint(*files: Path) -> str:
    """Return a digest of these files, to name a cache entry that must be rebuilt when they change."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


@contextmanager
def _readable_by_all() -> Iterator[None]:
    """Make new files readable by all, whatever the caller's umask. PostgreSQL and pods read them as other users."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)
