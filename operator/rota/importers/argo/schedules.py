"""Converts when a CronWorkflow runs into JobSchedules, and into the concurrency and history of its flow."""

from rota.importers import limits
from rota.importers.argo.fields import Fields, as_text
from rota.importers.conversion import Json, Warn, without_defaults

_POLICIES = {"Allow": "Allow", "Forbid": "Skip", "Replace": "Replace"}


def schedule_specs(spec: Fields, flow: str, warn: Warn, *, suspended: bool) -> list[Json]:
    expressions = list(
        map(as_text, filter(None, [spec.text("schedule"), *(spec.get("schedules", list) or ())]))
    )
    if not expressions:
        raise spec.error("schedule", "is required")
    if expressions[1:]:
        warn(
            "each of its schedules becomes a JobSchedule, so a time that two of them share starts two cycles"
        )
    if not (zone := spec.text("timezone")):
        warn("no timezone, so UTC is assumed; set timeZone if Argo's controller runs in another zone")
    # Argo makes up the latest missed time only within this deadline, and by default never.
    deadline = limits.duration(
        spec.number("startingDeadlineSeconds") or None, "startingDeadlineSeconds", warn
    )
    shared = without_defaults(
        timeZone=zone,
        suspend=spec.get("suspend", bool) or suspended,
        misfire={"policy": "FireOnce", "after": "1s"} if deadline else {"policy": "Skip"},
        startDeadline=deadline,
    )
    return [{"flowName": flow, "cron": " ".join(expression.split()), **shared} for expression in expressions]


def flow_settings(spec: Fields, warn: Warn) -> Json:
    if (policy := spec.text("concurrencyPolicy") or "Allow") not in _POLICIES:
        raise spec.error("concurrencyPolicy", f"must be one of {', '.join(_POLICIES)}")
    history = {
        field: limits.count(number, source, warn)
        for field, source in (
            ("keepSucceeded", "successfulJobsHistoryLimit"),
            ("keepFailed", "failedJobsHistoryLimit"),
        )
        if (number := spec.number(source)) is not None
    }
    concurrency = None if policy == "Allow" else {"policy": _POLICIES[policy]}
    return without_defaults(timeZone=spec.text("timezone"), concurrency=concurrency, history=history)
