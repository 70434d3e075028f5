"""Parses and merges the reports that jobs send about their work."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from rota.model.outputs import Output, Outputs, as_output
from rota.model.report import Report, outputs_fit
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.template import check_depth

_LARGE_ARRAY_BYTES = 4096


def read_fields(body: bytes | str) -> dict[str, Any]:
    """Parse the JSON of a report. Raises SpecError unless it is an object."""
    try:
        fields = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise SpecError("", f"is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise SpecError("", "must be a JSON object")
    return fields


def read_report(fields: Mapping[str, Any]) -> Report:
    """Validate the fields that a job has sent. Raises SpecError if they are invalid."""
    if isinstance(outputs := fields.get("outputs"), dict):
        fields = {**fields, "outputs": {name: _stored(name, value) for name, value in outputs.items()}}
    return parse(Report, fields)


def _stored(name: str, value: object) -> Output:
    if isinstance(value, dict):
        # A status shows an object as it is.
        check_depth({"status": {"tasks": [{"outputs": {name: value}}]}}, f"outputs.{name}")
    try:
        return as_output(value)
    except ValueError:
        raise SpecError(f"outputs.{name}", "has a number that is too large") from None


def read_posted_report(body: bytes) -> tuple[Report, dict[str, str]]:
    """Parse a report that was posted. Arrays that are too large for its outputs are returned separately, as JSON."""
    fields = read_fields(body)
    try:
        return read_report(fields), {}
    except SpecError:
        if not isinstance(outputs := fields.get("outputs"), dict):
            raise
    arrays = {name: str(_stored(name, value)) for name, value in outputs.items() if isinstance(value, list)}
    large = {name: text for name, text in arrays.items() if len(text.encode()) > _LARGE_ARRAY_BYTES}
    # The names are validated, and counted, with empty values in their place.
    report = read_report(fields | {"outputs": outputs | dict.fromkeys(large, "")})
    small = {name: value for name, value in report.outputs.items() if name not in large}
    return report.model_copy(update={"outputs": small}), large


def merge(earlier: Report, later: Report) -> Report:
    """Apply a later report on top of an earlier one. Raises SpecError if the outputs no longer fit.

    The `messages` are left out, because they are stored separately.
    """
    fields = earlier.as_written() | later.as_written()
    fields.pop("messages", None)
    if earlier.outputs:
        fields["outputs"] = earlier.outputs | later.outputs
    if earlier.errors:
        fields["errors"] = earlier.errors | later.errors
    return parse(Report, fields)


def merge_within_limits(earlier: Report, later: Report) -> Report:
    """Merge two reports, dropping outputs that do not fit.

    Use it when the pod has ended and cannot be refused.
    """
    outputs = merge_outputs(earlier.outputs, later.outputs)
    return merge(earlier, later.model_copy(update={"outputs": outputs}) if later.outputs else later)


def merge_outputs(earlier: Outputs, later: Outputs) -> Outputs:
    """Merge two sets of outputs, and leave out those later ones that would exceed the limits."""
    if outputs_fit(outputs := earlier | later):
        return outputs
    outputs = dict(earlier)
    for name, value in later.items():
        if outputs_fit(outputs | {name: value}):
            outputs[name] = value
    return outputs
