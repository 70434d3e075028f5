"""Turns rows of `runs` into the read API's records."""

from dataclasses import replace

from rota.model.on_call_records import JobName, RunName
from rota.model.outputs import shown
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.records import CauseRecord, RunAction, StopRecord, WorkKind
from rota.model.run import TRIGGER_REQUESTER, Origin
from rota.model.run_references import ID_LENGTH, run_id
from rota.policy.runs.allowed import allowed_for_run
from rota.resources.kinds import CYCLE
from rota.resources.values import FAR_FUTURE
from rota.store.reading.scope import JobScope
from rota.store.session import Row, Session

RUN_MARK_COLUMNS = f"""job_id, key, left(key, {ID_LENGTH}) AS id, name, phase, reason, scheduled_time, create_time,
    start_time, finish_time, extract(epoch FROM repair_wait)::float AS repair_wait_seconds"""
LATEST_OF_NAME_FIRST = "has_object DESC, create_time DESC, position DESC"
"""The order that decides which run a name means."""
STOP_NAMES = {StopLevel.IF_QUEUED: "IfQueued", StopLevel.GRACEFUL: "Graceful", StopLevel.FORCE: "Force"}


def run_fields(row: Row) -> Row:
    """Return the fields of a RunRecord, given a row of `runs` with its Job's `owner_*` columns."""
    # Use the Job's waiting reason, because far back in a queue the run's own row may show an outdated one.
    waiting_reason = row["owner_waiting_reason"] if row["is_ready"] else {}
    task = row["request"].get("task", {}).get("variables", {})
    return {
        **row,
        **waiting_reason,
        **_trigger_fields(row),
        **_stop_fields(row),
        "id": run_id(row["key"]),
        "allowed": _allowed(row),
        "outputs": shown(row["outputs"]),
        "repair_wait_seconds": row["repair_wait"].total_seconds(),
        "pod_name": row["attempt_name"],
        "kind": row["owner_kind"],
        "job": row["owner_name"],
        "schedule": row["schedule_name"],
        "group": row["group_name"],
        "parameters": row["request"].get("parameters", {}),
        "requested_by": row["request"].get("requestedBy"),
        # A run that waits for a person is delayed until FAR_FUTURE, which is not a time to show.
        "wake_time": row["wake_at"] if row["wake_at"] != FAR_FUTURE else None,
        "deadline": None if row["finish_time"] else row["late_at"],
        "cycle": row["request"].get("cycle"),
        "flow": task.get("ROTA_FLOW"),
        "flow_run": task.get("ROTA_FLOW_RUN"),
        "flow_run_id": row["cycle_key"] and run_id(row["cycle_key"]),
        "task": task.get("ROTA_TASK_NAME"),
        "item": row["request"].get("taskSettings", {}).get("item"),
    }


def job_name(row: Row) -> JobName:
    """Return the name of the Job whose `owner_*` columns the row has."""
    return JobName(namespace=row["owner_namespace"], kind=row["owner_kind"], name=row["owner_name"])


def run_name(row: Row) -> RunName:
    return RunName(job=job_name(row), name=row["name"], id=run_id(row["key"]))


async def with_reused_names(session: Session, scope: JobScope, rows: list[Row]) -> list[Row]:
    """Add `name_reused` to each row. A run of another Job can have taken the name too."""
    scope = replace(scope, name=None)
    meant = await session.column(
        f"""SELECT (
            SELECT key FROM runs JOIN jobs ON jobs.id = job_id
            WHERE (runs.namespace, runs.name) = (wanted.namespace, wanted.name) AND {scope.condition}
            ORDER BY {LATEST_OF_NAME_FIRST} LIMIT 1
        ) FROM unnest(%(run_namespaces)s::text[], %(run_names)s::text[]) WITH ORDINALITY AS wanted (namespace, name, n)
        ORDER BY n""",
        **scope.parameters,
        run_namespaces=[row["namespace"] for row in rows],
        run_names=[row["name"] for row in rows],
    )
    return [row | {"name_reused": key != row["key"]} for row, key in zip(rows, meant, strict=True)]


def _trigger_fields(row: Row) -> Row:
    requester, cause = row["request"].get("requestedBy") or "", row["caused_by"]
    if not requester.startswith(TRIGGER_REQUESTER):
        return {"caused_by": None}
    trigger = requester.removeprefix(TRIGGER_REQUESTER)
    event_key = (row["request"].get("idempotencyKey") or "").removeprefix(f"{trigger}/")
    if cause is None:
        return {"trigger": trigger, "event_key": event_key or None}
    kind: WorkKind = "JobFlow" if cause["kind"] == CYCLE.name else "Job"
    return {
        "trigger": trigger,
        # The default key of an `after` trigger only repeats the cause.
        "event_key": None if event_key.startswith(cause["key"]) else event_key or None,
        "caused_by": CauseRecord(kind=kind, name=cause["name"], id=run_id(cause["key"])),
    }


def _stop_fields(row: Row) -> Row:
    stops = [
        StopRecord.model_validate(
            request | {"how": STOP_NAMES[request["level"]], "requested_by": request["by"]}
        )
        for request in row["stop_requests"]
    ]
    was_cancelled = row["phase"] == Phase.STOPPED and row["stop_cause"] is None and row["stop"]
    was_interrupted = (
        row["phase"] in (Phase.STOPPING, Phase.STOPPED) and row["stop_cause"] == Reason.STOP_REQUESTED
    )
    # IfQueued has no effect on a run that has started.
    effective = [stop for stop in stops if stop.how != "IfQueued" or not row["attempt"]]
    is_by_request = effective and (was_cancelled or was_interrupted)
    return {"stops": stops, "stopped_by": effective[-1].requested_by if is_by_request else None}


def _allowed(row: Row) -> list[RunAction]:
    if row["former_namespace_uid"]:
        return []
    # A start check gets no object while it waits for its next try.
    gets_object = (
        row["uid"] is None
        and not row["finish_time"]
        and not (row["origin"] == Origin.CHECK and row["wake_at"])
    )
    return allowed_for_run(
        phase=Phase(row["phase"]),
        stop=StopLevel(row["stop"]),
        origin=row["origin"],
        is_cycle=row["is_cycle"],
        started=row["attempt"] > 0,
        reachable=row["has_object"] or gets_object or row["database_only"],
        job_takes_runs=row["owner_takes_runs"],
    )
