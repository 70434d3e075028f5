"""Reads the list of a task that has `forEach`."""

from typing import Any

from cachetools import LRUCache, cached

from rota.model.arrays import MAX_ARRAY_BYTES, fits_in_variable, read_array, to_json_text
from rota.model.outputs import as_text
from rota.policy.flows.templates import TemplateError
from rota.policy.flows.wording import shortened
from rota.resources.task import MAX_ITEMS
from rota.resources.values import MAX_VALUE_LENGTH

_BYTES_PER_STRING = 60


def list_as_text(items: list[Any]) -> str:
    """Return the JSON of a list that is written in a spec."""
    try:
        return to_json_text(items)
    except (ValueError, RecursionError) as error:
        raise TemplateError(f"forEach.items: cannot be written as JSON: {error}") from None


def _memory_of(items: tuple[str | None, ...]) -> int:
    return sum(2 * len(item or "") + _BYTES_PER_STRING for item in items)


@cached(LRUCache(32_000_000, getsizeof=_memory_of))
def read_items(text: str) -> tuple[str | None, ...]:
    """Return each item as the text that its run gets, or None for null. Raises TemplateError for an unusable list."""
    if len(text.encode()) > MAX_ARRAY_BYTES:
        raise TemplateError(f"forEach.items: the list takes more than {MAX_ARRAY_BYTES} bytes")
    if (array := read_array(text.removeprefix("\ufeff"))) is None:
        raise TemplateError(f'forEach.items: "{shortened(text)}" is not a JSON array such as ["a", "b"]')
    if len(array) > MAX_ITEMS:
        raise TemplateError(f"forEach.items: has {len(array)} items; the limit is {MAX_ITEMS}")
    return tuple(None if item is None else as_text(item) for item in array)


def check_item(index: int, item: str) -> None:
    if "\0" in item or not fits_in_variable(item):
        raise TemplateError(
            f"forEach.items: item {index} must have at most {MAX_VALUE_LENGTH} characters, and no NUL"
        )
