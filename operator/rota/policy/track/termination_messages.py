"""Reads a container's termination message, which is a report, plain text, or a report that cannot be used."""

import re
from typing import Any, NamedTuple

from rota.model.report import MAX_MESSAGE_BYTES, Report
from rota.model.text import storable
from rota.policy.track.reports import read_fields, read_report
from rota.resources.errors import SpecError

_LEFT_OUT = "leftOut"
"""The key under which a job names the parts of its report that it could neither post nor fit in the message."""
_DECIDING_PARTS = ("outputs", "errors")

# These also match what mistakes in quoting and spelling leave of a report's keys.
_KEY = re.compile(r"""\b(outputs?|errors|progress|checkpoint|messages?)\\?["']?\s*:""", re.IGNORECASE)
_KEYS_OF_REPORTS = {"output", "outputs", "errors", "progress", "checkpoint", "messages"}
_OUTPUTS_AFTER_TEXT = re.compile(r'\{\s*"outputs"\s*:')
# A line break cannot be inside a JSON string, so each line of JSON after the first begins in one of these ways.
_LINE_THAT_IS_NOT_JSON = re.compile(
    r'\n[ \t]*(?!["{}\[\],:]|true|false|null|-?[0-9][-+.0-9eE]*\s*([,\]}]|$)|\s)(?=.{5})'
)
_TWO_OBJECTS = re.compile(r"\}\s*\n\s*\{")


class TerminationMessage(NamedTuple):
    report: Report
    problem: str | None = None
    """Why the message may lack something that decides the result."""


def read_termination_message(text: str, cut_at: int | None = None) -> TerminationMessage:
    """`cut_at` is the number of bytes that the kubelet keeps, if the text fills them."""
    text = text.removeprefix("\ufeff").strip()
    as_plain_text = TerminationMessage(Report(message=storable(text)) if text else Report())
    try:
        fields = read_fields(text)
    except SpecError as error:
        if cut_at and _may_be_part_of_a_report(text, cut_at):
            return TerminationMessage(Report(), _why_cut(cut_at))
        sign_of_report = _KEY if text.startswith(("{", "'{", '"{')) else _OUTPUTS_AFTER_TEXT
        if sign_of_report.search(text):
            return as_plain_text._replace(problem=f"Its report {error}")
        return as_plain_text
    left_out = fields.pop(_LEFT_OUT, None)
    try:
        return TerminationMessage(read_report(fields), _why_incomplete(left_out))
    except SpecError as error:
        # Other programs write JSON that has a "message" too.
        if fields.keys() == {"message"} or _KEYS_OF_REPORTS & set(map(str.lower, fields)):
            return as_plain_text._replace(problem=f"Its report is invalid: {error}")
        return as_plain_text


def _may_be_part_of_a_report(text: str, cut_at: int) -> bool:
    """The kubelet keeps the last 4,096 bytes of a message, and then the first `cut_at` of those."""
    if _LINE_THAT_IS_NOT_JSON.search(text) or _TWO_OBJECTS.search(text):
        return False
    return text.endswith("}") or cut_at < MAX_MESSAGE_BYTES


def _why_cut(cut_at: int) -> str:
    share = "" if cut_at == MAX_MESSAGE_BYTES else ", its share of the 12 KiB for all of the pod's containers"
    return f"The kubelet cut its report to {cut_at} bytes{share}; post the report instead, as the SDK does"


def _why_incomplete(left_out: Any) -> str | None:
    parts = [part for part in _DECIDING_PARTS if isinstance(left_out, list) and part in left_out]
    if not parts:
        return None
    return (
        f"Its {' and '.join(parts)} could not be posted to Rota, and did not fit in the termination message"
    )
