"""Says what has changed since the last success, and when a run is expected to end, for `rota why`."""

import json
from collections.abc import Mapping

from rota.client.why.explanation import Inquiry
from rota.model.on_call_records import Change
from rota.model.records import RunRecord

_MAX_LISTED = 15


async def explain_changes(inquiry: Inquiry, run: RunRecord) -> None:
    changes = await inquiry.ask(inquiry.client.changes(run.reference, kind=run.kind, namespace=run.namespace))
    if changes is None or (success := changes.last_success) is None:
        return
    since = (
        f"the last success, {success.name}, at {inquiry.when(success.finish_time or success.scheduled_time)}"
    )
    if changes.items:
        more = changes.omitted + len(changes.items[_MAX_LISTED:])
        lines = [*map(_describe, changes.items[:_MAX_LISTED]), *([f"and {more} more"] if more else [])]
        inquiry.quote(f"Changed since {since}:", lines)
    else:
        inquiry.say(f"Rota sees no change since {since}")
    if changes.not_compared and run.attempt:
        inquiry.say(f"The specs were not compared, because {changes.not_compared}")


def explain_estimate(inquiry: Inquiry, run: RunRecord) -> None:
    expected = run.expected_finish_time
    if expected and run.deadline:
        outlook = "too late for" if expected > run.deadline else "in time for"
        deadline = inquiry.time(run.deadline)
        inquiry.say(
            f"It is expected to finish at {inquiry.when(expected)}, {outlook} its deadline of {deadline}"
        )
    elif expected:
        inquiry.say(f"It is expected to finish at {inquiry.when(expected)}")
    elif run.at_risk and run.deadline:
        inquiry.say(f"Even if it started now, it would miss its deadline of {inquiry.time(run.deadline)}")


def explain_memory(inquiry: Inquiry, subject: str, memory: Mapping[str, str] | None) -> None:
    if memory:
        sizes = " and ".join(f"{size} for {container}" for container, size in memory.items())
        inquiry.say(
            f"{subject} a memory limit of {sizes}, to which retry.maxMemory has raised it",
            "Put that into the template's resources.limits.memory",
        )


def _describe(change: Change) -> str:
    return f"{change.field}: {_shown(change.old)} -> {_shown(change.new)}"


def _shown(value: object) -> str:
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False)
