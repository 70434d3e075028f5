"""Rota's reasons in plain words."""

from rota.model.phases import Phase
from rota.model.reason_texts import REASON_TEXTS
from rota.model.reasons import Reason

VERBS = {
    Phase.QUEUED: "is waiting",
    Phase.STARTING: "is starting",
    Phase.RUNNING: "is running",
    Phase.STOPPING: "is stopping",
    Phase.SUCCEEDED: "succeeded",
    Phase.WARNING: "ended with a warning",
    Phase.FAILED: "failed",
    Phase.STOPPED: "was stopped",
    Phase.SKIPPED: "was skipped",
}

_BECAUSE: dict[str, str] = {reason: text.cause for reason, text in REASON_TEXTS.items()}
REMEDIES: dict[str | None, str] = {
    reason: text.remedy for reason, text in REASON_TEXTS.items() if text.remedy
}


def because(reason: str | None, *, link: str = " because") -> str:
    """To follow a verb. Rota's own word comes too, as that is what kubectl shows."""
    if reason in (None, Reason.COMPLETED):
        return ""
    return f"{link} {_BECAUSE[reason]} ({reason})" if reason in _BECAUSE else f" ({reason})"


def describe_state(phase: Phase, reason: str | None) -> str:
    """Put a phase and reason into words.

    For a run in progress the reason is what delays it, so it follows "but".
    """
    in_progress = phase in (Phase.STARTING, Phase.RUNNING) or reason == Reason.NODE_UNREACHABLE
    return VERBS[phase] + (because(reason, link=", but") if in_progress else because(reason))
