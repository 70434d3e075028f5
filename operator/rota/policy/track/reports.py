"""Reading and merging what jobs report."""

import json

from pydantic import ValidationError

from rota.model.report import Outputs, Report, outputs_fit
from rota.model.text import storable
from rota.resources.errors import SpecError


def read_report(body: bytes | str) -> Report:
    """Raises SpecError."""
    try:
        return Report.model_validate_json(body)
    except ValidationError as error:
        raise SpecError.first_of(error) from None


def read_termination_message(text: str) -> Report:
    """Plain text is the message. So is JSON that is no report, with the reason in front."""
    text = text.removeprefix("\ufeff").strip()
    try:
        return read_report(text)
    except SpecError as error:
        prefix = f"Report not understood ({error}): " if _looks_like_a_report(text) else ""
        return Report(message=storable(prefix + text)) if text else Report()


def _looks_like_a_report(text: str) -> bool:
    return text.startswith("{") and any(json.dumps(name) in text for name in Report.model_fields)


def merged(earlier: Report, later: Report) -> Report:
    """Raises SpecError if the outputs no longer fit. Dated messages are stored apart, and left out."""
    fields = earlier.as_written() | later.as_written()
    fields.pop("messages", None)
    if earlier.outputs and later.outputs:
        fields["outputs"] = earlier.outputs | later.outputs
    if earlier.errors and later.errors:
        fields["errors"] = earlier.errors | later.errors
    return read_report(json.dumps(fields))


def merged_as_fits(earlier: Report, later: Report) -> Report:
    """For when there is nobody left to refuse."""
    outputs = joined_outputs(earlier.outputs, later.outputs)
    return merged(earlier, later.model_copy(update={"outputs": outputs}) if later.outputs else later)


def joined_outputs(earlier: Outputs, later: Outputs) -> Outputs:
    """Leaves out those that do not fit."""
    if outputs_fit(outputs := earlier | later):
        return outputs
    outputs = dict(earlier)
    for name, value in later.items():
        if outputs_fit(outputs | {name: value}):
            outputs[name] = value
    return outputs
