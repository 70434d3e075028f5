"""Reads `withItems`, `withParam` and `withSequence`.

A loop becomes `forEach` where it can. A fixed list is written out as one task for each item if the item is needed
before its pod starts, or if the step has several pods.
"""

import re
from typing import Any

from rota.importers.argo.fields import Fields, as_text
from rota.importers.argo.values import Scope, Value, as_flow_value, fixed_text, read_value
from rota.model.arrays import read_array
from rota.resources.task import MAX_ITEMS

ITEM = "ITEM"

_NUMBER_FORMAT = re.compile(r"[^%]*%0?[0-9]?[dxX][^%]*")


def read_loop(step: Fields, scope: Scope) -> list[Any] | str | None:
    """Returns the step's items, or the Rota value that will hold them. Returns None if it has no loop."""
    if "withItems" in step:
        return step.get("withItems", list)
    if (written := step.text("withParam")) is not None:
        value = read_value(written, scope, f"{step.path}.withParam")
        if (text := fixed_text(value)) is None:
            return as_flow_value(value, f"{step.path}.withParam")
        if (items := read_array(text)) is None:
            raise step.error("withParam", "is not a JSON array")
        return items
    return _sequence(step.part("withSequence")) if "withSequence" in step else None


def fixed_items(loop: list[Any] | str, step: Fields, template: Fields) -> list[Any] | None:
    """Returns the items if each needs a task of its own, and None if the loop can be a `forEach`."""
    if isinstance(loop, str):
        return None
    container = template.get("script", dict) or template.get("container", dict)
    needs_own_tasks = (
        container is None
        or any(isinstance(item, dict) or "{{" in as_text(item) for item in loop)
        or "item" in (step.text("when") or "")
        or "{{"
        in as_text(
            {
                key: value
                for key, value in container.items()
                if key not in ("command", "args", "env", "source")
            }
        )
    )
    return loop if needs_own_tasks else None


def item_scope(item: object, outer: Scope) -> Scope:
    """Adds {{item}} and {{item.KEY}} to a scope. The item is a fixed one, or else a value that refers to it."""

    def look_up(name: str) -> Value | None:
        key = name.removeprefix("item.")
        if name == "item":
            return item if isinstance(item, tuple) else read_value(as_text(item), outer, "withItems")
        if name != key and isinstance(item, dict) and key in item:
            return read_value(as_text(item[key]), outer, "withItems")
        return outer(name)

    return look_up


def _sequence(sequence: Fields) -> list[Any]:
    start, end, count = sequence.number("start") or 0, sequence.number("end"), sequence.number("count")
    step = -1 if end is not None and end < start else 1
    numbers = range(start, start + (count or 0) if end is None else end + step, step)
    if len(numbers) > MAX_ITEMS:
        raise sequence.error("count", f"must be at most {MAX_ITEMS}")
    if not _NUMBER_FORMAT.fullmatch(pattern := sequence.text("format") or "%d"):
        raise sequence.error("format", "must have one %d, %x or %X, such as %02d")
    return [pattern % number for number in numbers]
