"""Holds what the job has reported, and tracks which of it the operator has not acknowledged yet.

It is not thread-safe.
"""

from collections import deque
from copy import copy
from itertools import islice
from typing import Any

from .endpoint import encode

Report = dict[str, Any]

_MAX_WAITING_MESSAGES = 1000
_MAX_MESSAGES_PER_REPORT = 100
# This is half of the limit on a request body, which leaves room for the other fields.
_MAX_MESSAGE_BYTES_PER_REPORT = 128 * 1024


class ReportBuffer:
    def __init__(self) -> None:
        self.fields: Report = {}
        self.messages: deque[dict[str, str]] = deque(maxlen=_MAX_WAITING_MESSAGES)
        self._acknowledged: Report = {}
        self.stored: Report = {}
        """The values that the operator has accepted. Those that it has refused are only acknowledged."""

    def is_acknowledged(self) -> bool:
        return not self.messages and self.fields == self._acknowledged

    def next_report(self) -> Report:
        report = {
            key: copy(value) for key, value in self.fields.items() if value != self._acknowledged.get(key)
        }
        room = _MAX_MESSAGE_BYTES_PER_REPORT
        for message in islice(self.messages, _MAX_MESSAGES_PER_REPORT):
            room -= len(encode(message))
            if room < 0:
                break
            report.setdefault("messages", []).append(message)
        return report

    def acknowledge(self, report: Report, *, accepted: bool) -> None:
        """Marks these values as sent, so that they are not sent again.

        A value that changed while the report was in flight is still sent next time.
        """
        fields = {key: value for key, value in report.items() if key != "messages"}
        self._acknowledged.update(fields)
        if accepted:
            self.stored.update(fields)
        for message in report.get("messages", ()):
            # The message may have been dropped from a full queue in the meantime.
            if self.messages and self.messages[0] is message:
                self.messages.popleft()
