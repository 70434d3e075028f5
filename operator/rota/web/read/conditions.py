"""Adds to the read API's records what only the statuses in the cluster say.

The condition Ready is worked out when a status is written, from more than an object's own row. The reason SetAside
is there only because the rows are the very thing that could not be written.
"""

from collections.abc import Iterator
from typing import Any

from rota.kube.cache import Cache
from rota.model.custom_object import CustomObject, Name
from rota.model.job_records import JobRecord, ProblemRecord
from rota.model.reasons import Reason
from rota.model.records import Page, Record, RunRecord
from rota.policy.publish.events import ready_condition
from rota.policy.publish.set_aside import set_aside_message
from rota.resources.kinds import CYCLE, FLOW, JOB, KINDS, RUN, SCHEDULE, Kind

_KINDS = {kind.name: kind for kind in KINDS}


def not_ready(cache: Cache, kind: str, namespace: str | None) -> Iterator[CustomObject]:
    """Yield the objects of this kind whose condition Ready is False. A namespace of None means all."""
    for cached in cache.custom_objects[_KINDS[kind]].objects.values():
        if namespace in (None, cached.namespace) and _false_condition(cached):
            yield cached


def problem_record(cached: CustomObject) -> ProblemRecord:
    return ProblemRecord.model_validate(
        _false_condition(cached) | cached.key._asdict() | {"kind": cached.kind}
    )


def with_conditions(record: Record, cache: Cache) -> Record:
    if isinstance(record, Page):
        return record.model_copy(update={"items": [with_conditions(item, cache) for item in record.items]})
    if isinstance(record, JobRecord) and record.exists:
        return _job_with_conditions(record, cache)
    if isinstance(record, RunRecord) and not record.phase.finished:
        cached = _look_up(cache, CYCLE if record.kind == FLOW.name else RUN, record.namespace, record.name)
        if message := cached and set_aside_message(cached):
            return record.model_copy(update={"reason": Reason.SET_ASIDE.value, "message": message})
    return record


def _job_with_conditions(job: JobRecord, cache: Cache) -> JobRecord:
    own = _look_up(cache, FLOW if job.kind == FLOW.name else JOB, job.namespace, job.name)
    of_schedules = [_look_up(cache, SCHEDULE, job.namespace, schedule.name) for schedule in job.schedules]
    set_aside = (set_aside_message(cached) for cached in (own, *of_schedules) if cached)
    schedules = [
        schedule.model_copy(update={"problem": _problem_of(cached) or schedule.problem})
        for schedule, cached in zip(job.schedules, of_schedules, strict=True)
    ]
    changes = {
        "problem": _problem_of(own) or job.problem,
        "set_aside": next(filter(None, set_aside), None),
        "schedules": schedules,
    }
    return job.model_copy(update=changes)


def _look_up(cache: Cache, kind: Kind, namespace: str, name: str) -> CustomObject | None:
    return cache.custom_objects[kind].objects.get(Name(namespace, name))


def _problem_of(cached: CustomObject | None) -> str | None:
    condition = _false_condition(cached) if cached else {}
    if condition.get("reason") == Reason.SET_ASIDE:
        return None
    return condition.get("message") or condition.get("reason")


def _false_condition(cached: CustomObject) -> dict[str, Any]:
    """Return the condition Ready if it is False. The look at the text saves parsing every healthy status."""
    if '"status":"False"' not in cached.status_json:
        return {}
    condition = ready_condition(cached.status)
    return dict(condition) if condition.get("status") == "False" else {}
