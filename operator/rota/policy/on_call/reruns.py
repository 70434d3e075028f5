"""Decides which failed runs are worth running again, and builds the request that repeats one."""

from datetime import timedelta
from typing import Any

from rota.model.failure import Failure
from rota.model.on_call_records import LeftOut
from rota.model.run import NOTIFICATION_REQUESTER, CycleRun, Run
from rota.model.run_references import run_id
from rota.policy.runs.scheduled_date import scheduled_date
from rota.resources.durations import format_duration
from rota.resources.runnable import RunnableSpec
from rota.resources.values import format_instant

KEY_PREFIX = "rerun/"
"""A repeat has this, and the id of the run that it repeats, as its idempotency key. So it starts only once."""
REPAIR_REASON = "rota rerun"
"""The reason of the actions by which a cycle is repaired."""

_COPIED_FIELDS = ("serviceAccountName", "retry", "notify", "startAt", "ttlAfterFinished")
# Rota would have deleted the first run's object by itself, so that of the repeat must not stay for ever.
_TTL_IN_PLACE_OF_ROTAS = timedelta(days=1)


def why_left_out(failure: Failure) -> LeftOut | None:
    applies: dict[LeftOut, object] = {
        "Task": failure.cycle_key,
        "Repeated": failure.repeated_as,
        "Unavailable": not failure.job_takes_runs,
        "Notification": (failure.requested_by or "").startswith(NOTIFICATION_REQUESTER),
        "GivenUp": failure.is_given_up,
        "Superseded": failure.is_superseded,
        "FailedAgain": failure.is_rerun,
    }
    return next(filter(applies.get, applies), None)


def spec_of_repeat(run: Run, current: RunnableSpec | None) -> dict[str, Any] | None:
    """Return the spec of an object that repeats the run. Values that came from defaults stay as they were."""
    if isinstance(run, CycleRun) and run.start_time:
        return None
    declared = {parameter.name for parameter in current.parameters} if current else set()
    defaults = {name: value for name, value in (run.defaults or {}).items() if name in declared}
    requested = run.request.as_written()
    spec = {
        "flowName" if isinstance(run, CycleRun) else "jobName": run.job_name,
        "parameters": defaults | run.request.parameters,
        "scheduledTime": format_instant(run.scheduled_time),
        "scheduledDate": scheduled_date(run, current).isoformat(),
        "scheduleName": run.schedule_name,
        "group": run.group_name,
        "priority": run.chosen_priority(None),
        "idempotencyKey": KEY_PREFIX + run_id(run.key),
    }
    if run.created_by_rota or run.database_only:
        spec["ttlAfterFinished"] = format_duration(_TTL_IN_PLACE_OF_ROTAS)
    # A cycle gets these from its schedule, and a JobFlowRun has no such fields.
    copied = _COPIED_FIELDS[3:] if isinstance(run, CycleRun) else _COPIED_FIELDS
    spec |= {field: requested[field] for field in copied if requested.get(field)}
    return {field: value for field, value in spec.items() if value is not None}
