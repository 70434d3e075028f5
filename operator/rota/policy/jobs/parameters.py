"""Checks the values of typed parameters, and converts them to the text that the job's process receives."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any

import re2

from rota.resources.errors import SpecError
from rota.resources.runnable import Parameter

# Together with the template's own variables, the values must stay well below Linux's limit for a new process.
MAX_TOTAL_BYTES = 128 * 1024
MAX_VALUE_BYTES = 64 * 1024

_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
_NUMBER = re.compile(r"[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MAX_NUMBER_LENGTH = 100


def resolve(declared: Sequence[Parameter], given: Mapping[str, str | int]) -> dict[str, str]:
    """Return the text of each parameter, using defaults where no value is given.

    A parameter with neither a value nor a default is left out. Raises SpecError for an invalid value.
    """
    names = [parameter.name for parameter in declared]
    if unknown := given.keys() - names:
        known = f"the declared ones are {', '.join(names)}" if names else "none is"
        raise SpecError(f"parameters.{min(unknown)}", f"is not declared; {known}")
    values = {}
    for parameter in declared:
        field = f"parameters.{parameter.name}"
        if (value := given.get(parameter.name, parameter.default)) is not None:
            values[parameter.name] = _validate_value(parameter, value, field)
        elif parameter.required:
            raise SpecError(field, "is required")
    if sum(len(value.encode()) for value in values.values()) > MAX_TOTAL_BYTES:
        raise SpecError("parameters", f"must be at most {MAX_TOTAL_BYTES} bytes in all")
    return values


def check_declarations(declared: Sequence[Parameter]) -> None:
    """Raise SpecError if a parameter's pattern, choices or default are invalid."""
    for index, parameter in enumerate(declared):
        field = f"parameters[{index}]"
        try:
            if parameter.pattern is not None:
                _compiled(parameter.pattern)
        except re2.error as error:
            raise SpecError(
                f"{field}.pattern", f"is not an RE2 expression: {error.args[0].decode()}"
            ) from None
        for position, choice in enumerate(parameter.choices):
            _convert_to_type(parameter, choice, f"{field}.choices[{position}]")
        if parameter.default is not None:
            _validate_value(parameter, parameter.default, f"{field}.default")


def _validate_value(parameter: Parameter, value: str | int, field: str) -> str:
    text = _convert_to_type(parameter, value, field)
    if len(text.encode()) > MAX_VALUE_BYTES:
        raise SpecError(field, f"must be at most {MAX_VALUE_BYTES} bytes")
    choices = [_convert_to_type(parameter, choice, field) for choice in parameter.choices]
    comparable: Callable[[str], object] = float if parameter.type == "Number" else str
    if choices and comparable(text) not in map(comparable, choices):
        raise SpecError(field, f"{_quoted(text)} is not one of: {', '.join(choices)}")
    if parameter.pattern is not None and not _compiled(parameter.pattern).fullmatch(text):
        raise SpecError(field, f"{_quoted(text)} does not match {parameter.pattern}")
    return text


def _convert_to_type(parameter: Parameter, value: str | int, field: str) -> str:
    if parameter.type == "String":
        if isinstance(value, int):
            raise SpecError(field, f"is a String, but YAML read the number {value}; quote it")
        return value
    parse, expected = _PARSERS[parameter.type]
    if (text := parse(str(value).strip())) is None:
        raise SpecError(field, f"{_quoted(str(value))} is not {expected}")
    return text


def _parse_integer(text: str) -> str | None:
    return str(int(text)) if _INTEGER.fullmatch(text) else None


def _parse_number(text: str) -> str | None:
    fits = len(text) <= _MAX_NUMBER_LENGTH and _NUMBER.fullmatch(text) and math.isfinite(float(text))
    return text if fits else None


def _parse_boolean(text: str) -> str | None:
    return text.lower() if text.lower() in ("true", "false") else None


def _parse_date(text: str) -> str | None:
    try:
        return date.fromisoformat(text).isoformat() if _DATE.fullmatch(text) else None
    except ValueError:
        return None


_PARSERS = {
    "Integer": (_parse_integer, "an Integer"),
    "Number": (_parse_number, "a Number such as 1.5"),
    "Boolean": (_parse_boolean, 'a Boolean: "true" or "false"'),
    "Date": (_parse_date, "a Date such as 2027-01-04"),
}


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 60 else f'"{text[:60]}…"'


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)
