"""The values of outputs, which may be any JSON.

A string or an integer is stored as it is, and an array as a string of compact JSON. Any other value is stored as
`{"json": TEXT}`, and so is a string that looks like such an array. So every output keeps its type and its exact
text, which PostgreSQL's jsonb would not do for a number or for the keys of an object.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal

from rota.model.arrays import read_array, to_json_text

Output = str | int | dict[Literal["json"], str]
Outputs = dict[str, Output]

NULL: Output = {"json": "null"}
NOT_READ: Output = {"json": ""}
"""What stands in place of an item's output that was too large to be read."""

# The API server stores an integer in 64 bits.
_INTEGERS = range(-(2**63) + 1, 2**63)


def as_output(value: object) -> Output:
    """Return the stored form of a JSON value. Raises ValueError for NaN and infinity."""
    if isinstance(value, list):
        return to_json_text(value)
    if isinstance(value, str) and _array_in(value) is None:
        return value
    if isinstance(value, int) and not isinstance(value, bool) and value in _INTEGERS:
        return value
    return {"json": to_json_text(value)}


def as_outputs(values: Mapping[str, object]) -> Outputs:
    return {name: as_output(value) for name, value in values.items()}


def value_of(output: Output) -> Any:
    """Return the JSON value that the job gave."""
    if isinstance(output, dict):
        return json.loads(output["json"])
    array = _array_in(output) if isinstance(output, str) else None
    return output if array is None else array


def text_of(output: Output) -> str:
    """Return the text that a later task gets: a string as it is, and any other value as JSON."""
    if not isinstance(output, dict):
        return str(output)
    return str(value_of(output)) if output["json"].startswith('"') else output["json"]


def shown(outputs: Mapping[str, Output]) -> dict[str, Any]:
    """Return the outputs as statuses, the read API and events show them. There, an array is a string of JSON."""
    return {name: _shown(output) for name, output in outputs.items()}


def from_shown(values: Mapping[str, Any]) -> Outputs:
    """Read outputs back from a status."""
    return {name: value if isinstance(value, str) else as_output(value) for name, value in values.items()}


def as_text(value: object) -> str:
    """Return a shown value as people read it."""
    return value if isinstance(value, str) else to_json_text(value)


def read_typed(text: str) -> Any:
    """Read a value that a person has typed. It is JSON if it can be, unless that would change a number, as in 1.10."""
    try:
        value = json.loads(text)
        exact = to_json_text(value)
    except (ValueError, RecursionError):
        return text
    return value if exact == text.strip() or isinstance(value, str | list | dict) else text


def _shown(output: Output) -> Any:
    if not isinstance(output, dict):
        return output
    value = value_of(output)
    return output["json"] if isinstance(value, int) and value not in _INTEGERS else value


def _array_in(text: str) -> list[Any] | None:
    array = read_array(text) if text.startswith("[") else None
    return array if array is not None and to_json_text(array) == text else None
