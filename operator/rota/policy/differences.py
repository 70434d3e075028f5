"""Finds the fields in which two JSON documents differ."""

from collections.abc import Iterator
from typing import NamedTuple


class Difference(NamedTuple):
    field: str
    old: object
    """None if the field was absent. So is `new` if it has been removed."""
    new: object


def differences(old: object, new: object, path: str = "") -> Iterator[Difference]:
    """Yield the innermost fields that differ. Entries of a list are matched by their names, if they have any."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys((*old, *new)):
            yield from differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif (old_entries := _by_name(old)) is not None and (new_entries := _by_name(new)) is not None:
        for name in dict.fromkeys((*old_entries, *new_entries)):
            yield from differences(old_entries.get(name), new_entries.get(name), f"{path}[{name}]")
        # The order of init containers and of variables matters.
        old_order = [name for name in old_entries if name in new_entries]
        new_order = [name for name in new_entries if name in old_entries]
        if old_order != new_order:
            yield Difference(f"the order of {path}", old_order, new_order)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield Difference(path, old, new)


def _by_name(value: object) -> dict[str, object] | None:
    if not isinstance(value, list) or not all(isinstance(entry, dict) and "name" in entry for entry in value):
        return None
    entries: dict[str, object] = {str(entry["name"]): entry for entry in value}
    return entries if len(entries) == len(value) else None
