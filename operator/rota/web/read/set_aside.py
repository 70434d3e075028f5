"""Adds the reason SetAside to the read API's records.

Only the statuses in the cluster have that reason, because the rows are the very thing that could not be written.
"""

from rota.kube.cache import Cache
from rota.model.custom_object import Name
from rota.model.reasons import Reason
from rota.model.records import JobRecord, Page, Record, RunRecord
from rota.policy.publish.set_aside import set_aside_message
from rota.resources.kinds import CYCLE, FLOW, JOB, RUN, SCHEDULE, Kind


def with_set_aside(record: Record, cache: Cache) -> Record:
    def message_of(kind: Kind, namespace: str, name: str) -> str | None:
        cached = cache.custom_objects[kind].objects.get(Name(namespace, name))
        return set_aside_message(cached) if cached else None

    if isinstance(record, Page):
        return record.model_copy(update={"items": [with_set_aside(item, cache) for item in record.items]})
    if isinstance(record, JobRecord) and record.exists:
        messages = (
            message_of(FLOW if record.kind == FLOW.name else JOB, record.namespace, record.name),
            *(message_of(SCHEDULE, record.namespace, schedule.name) for schedule in record.schedules),
        )
        if message := next(filter(None, messages), None):
            return record.model_copy(update={"set_aside": message})
    if isinstance(record, RunRecord) and not record.phase.finished:
        kind = CYCLE if record.kind == FLOW.name else RUN
        if message := message_of(kind, record.namespace, record.name):
            return record.model_copy(update={"reason": Reason.SET_ASIDE.value, "message": message})
    return record
