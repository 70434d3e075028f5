"""Writes docs/reasons.md."""

from collections.abc import Iterator

from generators.markdown import escaped, link_to_section, page, table
from rota.model.reason_texts import REASON_TEXTS
from rota.model.reason_texts.text import Place, ReasonText

_INTRODUCTION = """\
A reason is the word in a status that says why something waits, was skipped or ended as it did. The message
beside it has the particulars, and `rota why NAME` explains both. Reasons are never renamed, so programs may
match on them."""

_SECTIONS = {
    Place.READY: (
        "Ready conditions",
        "These are in the `Ready` condition of a Job, a schedule, a flow, a calendar, a pool, a trigger or a worker.",
    ),
    Place.SKIP: (
        "Skipped ticks and runs",
        "These are in a schedule's `status.lastSkip`, in `rota skips`, and on a run whose phase is `Skipped`.",
    ),
    Place.WAITING: (
        "Waiting runs",
        "These are on a run whose phase is `Queued`, and in its Job's `status.waitingReason`.",
    ),
    Place.PROGRESS: ("Runs in progress", "These say what delays a run that is `Starting` or `Running`."),
    Place.START: (
        "Pods that do not start",
        "A run shows the cause while it is `Starting`. If `startTimeout` passes, the attempt fails with that reason.",
    ),
    Place.RESULT: (
        "Results",
        "These say how an attempt or a run ended. The phase is `Failed` unless the row says otherwise.",
    ),
    Place.STOP: ("Stops", "These say why a run is `Stopping`, and then how it came to be `Stopped`."),
    Place.CYCLE: (
        "Cycles",
        "These are on a JobFlowRun. A cycle also waits, is skipped and stops as any run does.",
    ),
    Place.TASK: (
        "Tasks",
        "These are in a cycle's `status.tasks`. A task that has a run also shows the reasons of that run.",
    ),
    Place.PRESTART: (
        "Prestart",
        "A schedule's `status.prestart` says why its next tick has no held pod, or why that pod cannot start.",
    ),
}

_EVENTS = """\
A Kubernetes Event has one of the reasons above, or one of these:

- The phase in which a run or a cycle ended, such as `Failed`. The message then begins with the reason.
- `ActionDone` or `ActionRefused`, for an action on a cycle.
- `Stuck`, for a prestarted pod that cannot start.

The conditions `Finished` and `Succeeded` of a run have its phase as their reason while it has no other."""


def reasons_page() -> str:
    contents = "\n".join(f"- {link_to_section(title)}" for title, _ in _SECTIONS.values())
    sections = [block for place in Place for block in _section(place)]
    blocks = [_INTRODUCTION, contents, *sections, "## Events and conditions", _EVENTS]
    return page("Reasons", blocks, source="operator/rota/model/reason_texts")


def _section(place: Place) -> Iterator[str]:
    title, introduction = _SECTIONS[place]
    yield f"## {title}"
    yield introduction
    rows = [
        (f"`{reason}`", _meaning(text)) for reason, text in REASON_TEXTS.items() if text.places[0] is place
    ]
    yield table(("Reason", "Meaning, and what to do"), rows)
    if others := "\n".join(_described_elsewhere(place)):
        yield "These can appear here too:"
        yield others


def _described_elsewhere(place: Place) -> Iterator[str]:
    for home, (title, _) in _SECTIONS.items():
        names = [
            f"`{reason}`"
            for reason, text in REASON_TEXTS.items()
            if text.places[0] is home and place in text.places[1:]
        ]
        if names:
            yield f"- From {link_to_section(title)}: {', '.join(names)}."


def _meaning(text: ReasonText) -> str:
    cause = f"{text.cause[0].upper()}{text.cause[1:]}."
    remedy = f"{text.remedy}." if text.remedy else ""
    return escaped(f"{cause} {text.details} {remedy}")
