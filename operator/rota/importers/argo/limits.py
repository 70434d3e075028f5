"""Converts Argo's retries, time limits and locks."""

from collections.abc import Iterator, Mapping

from rota.importers import limits
from rota.importers.argo.fields import Fields
from rota.importers.conversion import Json, Warn, without_defaults
from rota.importers.names import dns_label

_POLICIES_FOR_DISRUPTIONS = ("OnError", "OnTransientError")


def retry_of(strategy: Fields, warn: Warn) -> Json:
    limit, backoff = strategy.number("limit"), strategy.part("backoff")
    if limit is None:
        warn(f"{strategy.path} has no limit, so it gets Rota's highest, {limits.MAX_COUNT}")
    count = limits.count(limits.MAX_COUNT if limit is None else limit, f"{strategy.path}.limit", warn)
    first, factor, cap = (
        backoff.seconds("duration") or 0,
        backoff.text("factor") or "1",
        backoff.seconds("cap"),
    )
    if first and factor not in ("1", "2"):
        warn(f"{backoff.path}.factor is not kept: the wait doubles")
    longest = first if factor == "1" else cap
    only_disruptions = strategy.text("retryPolicy") in _POLICIES_FOR_DISRUPTIONS
    return without_defaults(
        **{"disruptionLimit" if only_disruptions else "limit": count},
        backoff=limits.duration(first or None, backoff.path, warn) or "0s",
        maxBackoff=limits.duration(longest or None, backoff.path, warn),
    )


def timeout_of(template: Fields, warn: Warn) -> str | None:
    given = [
        seconds for field in ("activeDeadlineSeconds", "timeout") if (seconds := template.seconds(field))
    ]
    return limits.duration(min(given, default=None), f"{template.path}.timeout", warn)


def locks_of(holder: Fields, config_maps: Mapping[str, Json], warn: Warn) -> Iterator[tuple[str, int]]:
    """Yields a name and a limit for each semaphore and mutex."""
    locks = holder.part("synchronization")
    for mutex in (*locks.parts("mutexes"), *([locks.part("mutex")] if "mutex" in locks else ())):
        yield _lock_name(mutex, mutex.required("name")), 1
    for semaphore in (
        *locks.parts("semaphores"),
        *([locks.part("semaphore")] if "semaphore" in locks else ()),
    ):
        reference = semaphore.part("configMapKeyRef")
        name, key = reference.required("name"), reference.required("key")
        limit = Fields(config_maps.get(name, {}), f"ConfigMap {name}").part("data").number(key)
        if limit is None:
            warn(
                f"the ConfigMap {name} with the key {key} is not in the input, so the semaphore gets a limit of 1"
            )
        yield _lock_name(semaphore, f"{name}-{key}"), 1 if limit is None else limit


def _lock_name(lock: Fields, name: str) -> str:
    if "{{" in name:
        raise lock.error("name", "has a variable, but a JobPool's name is fixed")
    return dns_label(name, "lock")
