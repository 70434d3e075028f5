"""Parses and merges the reports that jobs send about their work."""

import json

from pydantic import ValidationError
from pydantic_core import from_json

from rota.model.arrays import to_json_text
from rota.model.report import Outputs, Report, outputs_fit
from rota.model.text import storable
from rota.resources.errors import SpecError

_LARGE_ARRAY_BYTES = 4096


def read_report(body: bytes | str) -> Report:
    """Parse a report from JSON. Raises SpecError if it is invalid."""
    try:
        return Report.model_validate_json(body)
    except ValidationError as error:
        raise SpecError.first_of(error) from None


def read_posted_report(body: bytes) -> tuple[Report, dict[str, str]]:
    """Parse a report that was posted. Arrays that are too large for its outputs are returned separately, as JSON."""
    try:
        return read_report(body), {}
    except SpecError as error:
        problem = error
    try:
        fields = from_json(body, allow_inf_nan=False)
        outputs = fields["outputs"]
        arrays = {name: to_json_text(value) for name, value in outputs.items() if isinstance(value, list)}
    except (ValueError, TypeError, KeyError, AttributeError):
        raise problem from None
    large = {name: text for name, text in arrays.items() if len(text.encode()) > _LARGE_ARRAY_BYTES}
    # The names are validated, and counted, with empty values in their place.
    report = read_report(json.dumps(fields | {"outputs": outputs | dict.fromkeys(large, "")}))
    small = {name: value for name, value in report.outputs.items() if name not in large}
    return report.model_copy(update={"outputs": small}), large


def read_termination_message(text: str) -> Report:
    """Parse a container's termination message as a report.

    Any other text becomes the report's message. If it looks like an invalid report, the error is put in
    front.
    """
    text = text.removeprefix("\ufeff").strip()
    try:
        return read_report(text)
    except SpecError as error:
        prefix = f"Report not understood ({error}): " if _looks_like_a_report(text) else ""
        return Report(message=storable(prefix + text)) if text else Report()


def _looks_like_a_report(text: str) -> bool:
    return text.startswith("{") and any(json.dumps(name) in text for name in Report.model_fields)


def merge(earlier: Report, later: Report) -> Report:
    """Apply a later report on top of an earlier one. Raises SpecError if the outputs no longer fit.

    The `messages` are left out, because they are stored separately.
    """
    fields = earlier.as_written() | later.as_written()
    fields.pop("messages", None)
    if earlier.outputs and later.outputs:
        fields["outputs"] = earlier.outputs | later.outputs
    if earlier.errors and later.errors:
        fields["errors"] = earlier.errors | later.errors
    return read_report(json.dumps(fields))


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
