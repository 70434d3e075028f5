"""Formats a notification as plain text for people.

Text that a user wrote is escaped, so that it cannot mention anyone or form a link in a chat service.
"""

import re
from collections.abc import Mapping

from rota.model.outputs import as_text

from .notification import Notification

_HEADLINES = {
    "Warning": "ended with a warning",
    "Stopped": "was stopped",
    "Missed": "missed a run",
    "Skipped": "skipped a run",
    "Stuck": "is stuck",
    "Invalid": "is not ready",
    "AtRisk": "is expected to be late",
    "Late": "is late",
    "AwaitingApproval": "awaits an approval",
    "Test": "sends a test notification",
}
_LABELS = {
    "run": "Run",
    "url": "Link",
    "cycle": "Cycle",
    "task": "Task",
    "phase": "Phase",
    "reason": "Reason",
    "message": "Message",
    "count": "Count",
    "exitCode": "Exit code",
    "attempt": "Attempt",
    "schedule": "Schedule",
    "group": "Group",
    "requestedBy": "Requested by",
    "scheduledTime": "Scheduled",
    "deadline": "Deadline",
    "expectedFinishTime": "Expected to finish",
    "since": "Waiting since",
    "startTime": "Started",
    "finishTime": "Finished",
    "parameters": "Parameters",
    "outputs": "Outputs",
}
_LOG_HEADING = "\n\nEnd of the log:\n"
_MAX_VALUE_LENGTH = 500
_MAX_LOG_LENGTH = 4000

# Chat services act on @all, <!here>, <at>…</at> and [text](url) even in plain text.
_CHAT_MARKUP = re.compile(r"(?<=@)(?=[\w&])|(?<=<)(?=[\w!@#/])|(?<=\])(?=\()")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


def title(notification: Notification) -> str:
    headline = _HEADLINES.get(notification.event, notification.event.lower())
    return _single_line(f"{notification.kind} {notification.namespace}/{notification.name} {headline}")


def body(notification: Notification, *, max_length: int) -> str:
    """Returns the body, at most `max_length` characters long.

    If it is too long, the start of the log is cut first, because the cause of a failure is usually at the
    end.
    """
    data = notification.data
    lines = [
        f"{label}: {_single_line(data[key])}"
        for key, label in _LABELS.items()
        if data.get(key) not in (None, "", {})
    ]
    if data.get("run") and not data.get("url"):
        kind = "cycle" if notification.kind == "JobFlow" else "run"
        lines.append(_single_line(f"More: rota why {kind}/{data['run']} -n {notification.namespace}"))
    facts = "\n".join(lines) or title(notification)
    room = min(max_length - len(facts) - len(_LOG_HEADING), _MAX_LOG_LENGTH)
    log = _end_of_log(notification, room)
    return facts + _LOG_HEADING + log if log else facts[:max_length]


def _end_of_log(notification: Notification, room: int) -> str:
    """Returns the ends of the containers' logs. Each gets the room that those before it have left."""
    tails = notification.log_tails
    headed = [(f"[{name}]\n", text) for name, text in tails.items()] if len(tails) > 1 else []
    parts = []
    for heading, text in headed or [("", notification.data.get("logTail") or "")]:
        if room > len(heading):
            parts.append(heading + _escape_markup(text).rstrip()[len(heading) - room :])
            room -= len(parts[-1]) + 1
    return "\n".join(parts)


def _single_line(value: object) -> str:
    """Formats a value on one line, so that it cannot pose as another field."""
    if isinstance(value, Mapping):
        value = ", ".join(f"{name}={as_text(item)}" for name, item in value.items())
    text = " ".join(_escape_markup(str(value)).split())
    return text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "…"


def _escape_markup(text: str) -> str:
    return _CHAT_MARKUP.sub("\N{ZERO WIDTH SPACE}", _TERMINAL_CODES.sub("", text))
