"""Decides which changes of objects the audit records, and who is known to have made them."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice

from rota.model.audit import AuditAction, AuditEntry
from rota.model.custom_object import CustomObject, Pause
from rota.model.cycle import ActionOutcome
from rota.model.job import Job
from rota.model.run import NOTIFICATION_REQUESTER, TRIGGER_REQUESTER, Run, StopRequest
from rota.model.schedule import StoredSchedule
from rota.model.text import storable
from rota.policy.differences import differences
from rota.policy.jobs.pauses import in_force
from rota.policy.signatures import signer_of
from rota.resources.values import format_instant

_LONGEST_TEXT = 500
_MOST_FIELDS = 10
_STOP_DETAILS = ("", "if queued", "gracefully", "by force")
_ACTIONS_OF_VERBS: dict[str, AuditAction] = {"Stop": "Stop", "Approve": "Approve", "Reject": "Reject"}


def of_declaration(
    before: Job | StoredSchedule | None,
    old_spec: str | None,
    custom_object: CustomObject,
    job_id: int,
    now: datetime,
) -> Iterator[AuditEntry]:
    """Yield what has happened to a Job, a flow or a schedule. `before` is None if the database does not know it."""
    entry = partial(AuditEntry, job_id=job_id, kind=custom_object.kind, **custom_object.key._asdict())
    program = f"with {custom_object.spec_manager}" if custom_object.spec_manager else ""
    if before is None and custom_object.status:
        # The object is not new. The database has been lost, and with it the time of any change.
        return
    if before is None:
        yield entry(time=custom_object.create_time, action="Create", detail=program)
    elif before.generation != custom_object.generation:
        detail = ", ".join(filter(None, (_changed_fields(old_spec, custom_object), program)))
        yield entry(time=now, action="Edit", detail=detail)
    old_pauses = _by_type(before.pause if before else None)
    new_pauses = _by_type(custom_object.pause)
    for is_maintenance, pause in new_pauses.items():
        if pause != old_pauses.get(is_maintenance) and in_force(pause, now):
            until = (
                f"until {format_instant(pause.until)}" if pause.unreadable is None else "without a valid end"
            )
            detail = f"for maintenance, {until}" if is_maintenance else until
            yield entry(
                time=now, action="Pause", requested_by=pause.by, reason=pause.reason or "", detail=detail
            )
    for is_maintenance, pause in old_pauses.items():
        if in_force(pause, now) and not in_force(new_pauses.get(is_maintenance), now):
            by = signer_of(pause.until, custom_object.resumed_by)
            yield entry(
                time=now,
                action="Resume",
                requested_by=by,
                detail="after maintenance" if is_maintenance else "",
            )


def of_deletion(kind: str, deleted: Job | StoredSchedule, job_id: int, now: datetime) -> AuditEntry:
    return AuditEntry(job_id=job_id, kind=kind, **deleted.key._asdict(), time=now, action="Delete")


def of_requests(new_runs: Iterable[Run]) -> Iterator[AuditEntry]:
    """Yield the starts of the runs that neither a schedule nor a flow, a trigger or a notification has asked for."""
    for run in new_runs:
        requester = run.request.requested_by
        if not (
            run.created_by_rota or (requester or "").startswith((TRIGGER_REQUESTER, NOTIFICATION_REQUESTER))
        ):
            yield _about(run)(
                time=run.create_time, action="Start", requested_by=requester, detail=f"of {run.job_name}"
            )


def of_stops(run: Run, requests: Iterable[StopRequest], *, verified: bool = True) -> Iterator[AuditEntry]:
    for request in requests:
        detail = _STOP_DETAILS[request.level]
        yield _about(run)(
            time=request.time, action="Stop", requested_by=request.by, verified=verified, detail=detail
        )


def of_deleted_object(run: Run, now: datetime) -> AuditEntry:
    return _about(run)(time=now, action="Stop", detail="by deleting its object")


def of_priority(run: Run, by: str | None, now: datetime, *, verified: bool = True) -> AuditEntry:
    detail = "to the default" if run.own_priority is None else f"to {run.own_priority}"
    return _about(run)(time=now, action="Prioritize", requested_by=by, verified=verified, detail=detail)


def of_actions(cycle: Run, outcomes: Iterable[ActionOutcome]) -> Iterator[AuditEntry]:
    for outcome in outcomes:
        if outcome.refusal:
            continue
        action = _ACTIONS_OF_VERBS.get(outcome.action, "Repair")
        words = (
            outcome.action if action == "Repair" else "",
            outcome.task,
            "" if outcome.item is None else f"item {outcome.item}",
        )
        yield _about(cycle)(
            time=outcome.time,
            action=action,
            requested_by=outcome.requested_by,
            reason=storable(outcome.why, _LONGEST_TEXT),
            detail=" ".join(filter(None, words)),
        )


def _about(run: Run) -> partial[AuditEntry]:
    return partial(
        AuditEntry, job_id=run.job_id, namespace=run.namespace, kind=run.object_kind.name, name=run.name
    )


def _by_type(pause: Pause | None) -> dict[bool, Pause]:
    return {part.is_maintenance: part for part in pause.parts} if pause else {}


def _changed_fields(old_spec: str | None, custom_object: CustomObject) -> str:
    """Name the fields, but not their values, which a reader of history may have no right to see."""
    if old_spec is None:
        return ""
    changes = islice(differences(json.loads(old_spec), custom_object.spec), _MOST_FIELDS + 1)
    fields = [change.field for change in changes]
    if len(fields) > _MOST_FIELDS:
        fields[-1] = "and more"
    return storable(", ".join(fields), _LONGEST_TEXT)
