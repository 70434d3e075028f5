"""Compares what a run has run with what an earlier one has."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rota.model.attempt import Attempt
from rota.model.on_call_records import Change
from rota.model.run import Run
from rota.policy.differences import differences
from rota.policy.runs.memory import as_quantities
from rota.resources.values import scalar_text

_LONGEST_VALUE = 500
# These cannot change the result of a run. Of `parameters`, the values are compared instead.
_WITHOUT_EFFECT = (
    "description",
    "displayName",
    "finishBy",
    "finishWithin",
    "history",
    "notify",
    "parameters",
    "stuckAfter",
    "suspend",
    "visibleTo",
)


@dataclass(frozen=True, slots=True)
class Setup:
    """All that is known of how a run or a cycle was set up."""

    run: Run
    attempt: Attempt | None
    spec: Mapping[str, Any] | None


def changes(old: Setup, new: Setup) -> Iterator[Change]:
    """Yield the differences in whatever is known of both."""
    old_facts = _facts(old)
    new_facts = _facts(new)
    pairs = [(name, old_facts[name], new_facts[name]) for name in new_facts if name in old_facts]
    for name, old_value, new_value in pairs:
        for difference in differences(old_value, new_value, name):
            # A container that only one of them has shows in the template.
            if name != "imageDigest" or None not in difference:
                yield Change(
                    field=difference.field, old=_bounded(difference.old), new=_bounded(difference.new)
                )


def _facts(setup: Setup) -> dict[str, object]:
    run = setup.run
    facts: dict[str, object] = {}
    if setup.spec is not None:
        facts[""] = {field: value for field, value in setup.spec.items() if field not in _WITHOUT_EFFECT}
    if setup.attempt and setup.attempt.image_digests:
        facts["imageDigest"] = setup.attempt.image_digests
    values = (run.defaults or {}) | run.request.parameters
    facts["parameters"] = {name: scalar_text(value) for name, value in values.items()}
    facts["serviceAccountName"] = run.request.service_account_name
    if setup.attempt:
        facts["raisedMemory"] = as_quantities(setup.attempt.memory) or {}
    if setup.attempt and setup.attempt.node:
        facts["node"] = setup.attempt.node
    return facts


def _bounded(value: object) -> object:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
