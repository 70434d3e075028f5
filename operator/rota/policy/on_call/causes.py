"""Decides which failures have the same cause."""

import re
from typing import NamedTuple

from rota.model.failure import Failure
from rota.model.reasons import DISRUPTIONS, Reason
from rota.policy.runs.names import digest

_ID_LENGTH = 8
_LONGEST_TEXT = 200
_OF_NODES = (*DISRUPTIONS, Reason.NODE_REFUSED)
_EXIT = re.compile(r"Container [-a-z0-9]+ exited with code -?\d+[.,]? ?")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Any word with a digit is taken for a time, an id or an amount. The status of an HTTP error is kept.
_VARYING = re.compile(r"\b(?![45]\d\d\b(?!\.\d))(?<![.:])(?=[a-z]*\d)\w+(?:[-:.,/]\w*\d\w*)*", re.IGNORECASE)
_UUID = re.compile(r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.IGNORECASE)
_EARLY_TIME = re.compile(r"\A\W*(#\W*)+")


class Cause(NamedTuple):
    id: str
    """It is equal for two failures if they have the same cause."""
    text: str


def cause_of(failure: Failure) -> Cause:
    reason = failure.reason or Reason.ERROR
    if reason in _OF_NODES and failure.node:
        # One lost node ends some pods as evicted, and others as lost.
        return _cause(f"Node {failure.node} lost, evicted or refused their pods", failure.node)
    if reason == Reason.OOM_KILLED:
        return _cause(f"{reason}: out of memory", reason)
    if reason != Reason.ERROR:
        return _cause(f"{reason}: {failure.message}", reason, _without_particulars(failure.message, failure))
    said = _COLOUR.sub("", _EXIT.sub("", failure.message, count=1) or failure.last_line or "")
    exited = f"Exit code {failure.exit_code}" if failure.exit_code else str(reason)
    return _cause(f"{exited}: {said}" if said else exited, exited, _without_particulars(said, failure))


def is_selected(wanted: str, cause_id: str | None, reason: str | None) -> bool:
    """Whether what someone has given as a cause means this failure. It may be an id from the report, or a reason."""
    return wanted.strip().lower() in (cause_id, (reason or "").lower())


def _cause(text: str, *identity: str) -> Cause:
    shortened = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
    return Cause(digest(*identity)[:_ID_LENGTH], shortened)


def _without_particulars(text: str, failure: Failure) -> str:
    for name in filter(None, (failure.attempt_name, failure.name)):
        # A name without a dash may well be an ordinary word.
        text = text.replace(name, "#") if "-" in name else text
    general = _VARYING.sub("#", _UUID.sub("#", text[:_LONGEST_TEXT]))
    return _EARLY_TIME.sub("", general)
