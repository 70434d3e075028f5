"""Names derive from what a run is, so that whoever makes the same run again arrives at the same names."""

import base64
import hashlib
from datetime import UTC, datetime

_MAX_LABEL_LENGTH = 63


def digest(*parts: str) -> str:
    hashed = hashlib.blake2b("\0".join(parts).encode(), digest_size=20).digest()
    return base64.b32encode(hashed).decode().lower()


def run_key(namespace: str, seed: str) -> str:
    # With the namespace in it, a forged seed cannot take the place of another namespace's run.
    return digest(namespace, seed)


def tick_seed(schedule_uid: str, due: datetime) -> str:
    return f"{schedule_uid}/{int(due.timestamp())}"


def task_seed(cycle_key: str, run_name: str) -> str:
    return f"{cycle_key}/{run_name}"


def tick_name(schedule_name: str, due: datetime, key: str) -> str:
    return f"{_head(schedule_name, 41)}-{due.astimezone(UTC):%Y%m%d-%H%M%S}-{key[:5]}"


def pod_name(job_name: str, key: str, shard: int, attempt: int) -> str:
    return f"{_head(job_name, 38).replace('.', '-')}-{key[:14]}-{shard}-{attempt}"


def label_value(name: str) -> str:
    return name if len(name) <= _MAX_LABEL_LENGTH else f"{_head(name, 52)}-{digest(name)[:10]}"


def _head(name: str, length: int) -> str:
    return name[:length].rstrip("-.")


def trace_ids(key: str) -> tuple[int, int]:
    """A run's trace and span, known before its span is recorded, and on any replica."""
    hashed = hashlib.blake2b(key.encode(), digest_size=24).digest()
    return int.from_bytes(hashed[:16]), int.from_bytes(hashed[16:])
