"""Reads the list of a task that has `forEach`, and collects the outputs of its items into arrays."""

from collections.abc import Mapping
from typing import Any

from cachetools import LRUCache, cached

from rota.model.arrays import MAX_ARRAY_BYTES, fits_in_variable, read_array, to_json_text
from rota.model.items import Items, indexes_in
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


def _memory_of(items: tuple[str, ...]) -> int:
    return sum(2 * len(item) + _BYTES_PER_STRING for item in items)


@cached(LRUCache(32_000_000, getsizeof=_memory_of))
def read_items(text: str) -> tuple[str, ...]:
    """Return each item as the text that its run gets. Raises TemplateError if the text is not a usable list."""
    if len(text.encode()) > MAX_ARRAY_BYTES:
        raise TemplateError(f"forEach.items: the list takes more than {MAX_ARRAY_BYTES} bytes")
    if (array := read_array(text.removeprefix("\ufeff"))) is None:
        raise TemplateError(f'forEach.items: "{shortened(text)}" is not a JSON array such as ["a", "b"]')
    if len(array) > MAX_ITEMS:
        raise TemplateError(f"forEach.items: has {len(array)} items; the limit is {MAX_ITEMS}")
    items = tuple(item if isinstance(item, str) else to_json_text(item) for item in array)
    for index, item in enumerate(items):
        if "\0" in item or not fits_in_variable(item):
            raise TemplateError(
                f"forEach.items: item {index} must have at most {MAX_VALUE_LENGTH} characters, and no NUL"
            )
    return items


def collect_outputs(items: Items, outputs: Mapping[int, Mapping[str, str | int]]) -> dict[str, str]:
    """Return each output as an array in the order of the items. It has null where an item gave no value."""
    arrays: dict[str, list[object]] = {name: [None] * items.total for name in items.output_names}
    for index in indexes_in(items.done):
        for name, value in outputs[index].items():
            if name in arrays:
                arrays[name][index] = _as_element(value)
    return {name: to_json_text(array) for name, array in arrays.items()}


def _as_element(value: str | int) -> object:
    """Return an output as an element of an array. One that is itself an array is nested, and not quoted."""
    array = read_array(value) if isinstance(value, str) and value.startswith("[") else None
    return array if array is not None and to_json_text(array) == value else value
