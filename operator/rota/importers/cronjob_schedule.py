"""Converts when a CronJob runs into a JobSchedule's spec."""

import re
from datetime import UTC, datetime

from rota.importers import limits
from rota.importers.conversion import Json, Warn, without_defaults
from rota.importers.cronjob_schema import CronJob, CronJobSpec
from rota.model.handover import HANDOVER
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.schedule import Timing
from rota.resources.values import format_instant
from rota.timing import compile_schedule, find_zone
from rota.timing.cron import parse_cron
from rota.timing.fields import ExpressionError
from rota.timing.pattern import ALL_HOURS, Days, Pattern

_ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S*) ?")
# The years are fixed, so that a file always converts the same way. Within them, the clock changes fall on
# every possible date.
_SAMPLE_YEARS = (datetime(2026, 1, 1, tzinfo=UTC), datetime(2037, 1, 1, tzinfo=UTC))
# A CronJob makes up only the latest missed tick. Rota fires every tick that is less late than `after`, so
# `after` is kept short.
_ONLY_THE_LATEST = {"policy": "FireOnce", "after": "1s"}


def schedule_spec(cronjob: CronJob, suspended: bool, warn: Warn) -> Json | None:
    """Returns the JobSchedule's spec, or None if the schedule never fires.

    People write such a schedule for a CronJob that they only run by hand.
    """
    spec, timing = cronjob.spec, _timing(cronjob, warn)
    if timing is None:
        warn("the schedule never occurs, so there is no JobSchedule; start the Job with `rota run`")
        return None
    # A CronJob that a cutover has suspended is one whose due times should run.
    was_suspended = spec.suspend and HANDOVER not in cronjob.metadata.annotations
    if suspended and was_suspended:
        warn("it was suspended already; leave its JobSchedule so when you switch the others on")
    return without_defaults(
        jobName=cronjob.metadata.name,
        **timing,
        suspend=suspended or was_suspended,
        misfire=dict(_ONLY_THE_LATEST),
        startDeadline=limits.duration(spec.starting_deadline_seconds, "startingDeadlineSeconds", warn),
    )


def cronjob_timing(cronjob: CronJob) -> Timing | None:
    """Returns the due times that Kubernetes gives the CronJob, which differ from Rota's when the clocks change."""
    timing = _timing(cronjob, lambda _: None)
    return parse(Timing, timing | {"daylightSaving": {"gap": "Skip", "repeat": "Both"}}) if timing else None


def _timing(cronjob: CronJob, warn: Warn) -> Json | None:
    expression, zone = _split_zone(cronjob.spec, warn)
    try:
        parsed = parse_cron(expression)
    except ExpressionError as error:
        raise SpecError("spec.schedule", str(error)) from None
    if isinstance(parsed, int):
        timing = _interval(parsed, cronjob, warn)
    elif parsed.days.can_match():
        timing = _wall_clock(expression, parsed, zone, warn)
    else:
        return None
    return without_defaults(**timing, timeZone=zone)


def _split_zone(spec: CronJobSpec, warn: Warn) -> tuple[str, str | None]:
    expression = " ".join(spec.schedule.split())
    zone, field = spec.time_zone, "spec.timeZone"
    if prefix := _ZONE_PREFIX.match(expression):
        if zone and zone != prefix[1]:
            warn(f"timeZone {zone} is not kept: as in Kubernetes, the schedule's {prefix[0].strip()} wins")
        expression, zone, field = expression[prefix.end() :], prefix[1], "spec.schedule"
    if zone == "Local":
        warn("the time zone Local becomes UTC; set timeZone if kube-controller-manager runs in another zone")
    return expression, find_zone(zone, field=field).key if zone and zone != "Local" else None


def _interval(seconds: int, cronjob: CronJob, warn: Warn) -> Json:
    # A CronJob counts from its last run, or from its creation. Only a CronJob that was exported from a
    # cluster says when that was.
    anchor = cronjob.status.last_schedule_time or cronjob.metadata.creation_timestamp
    if anchor is None:
        warn("@every counts from the Unix epoch, not from creation; set notBefore to choose the phase")
    return without_defaults(
        every=limits.duration(seconds, "@every", warn), notBefore=anchor and format_instant(anchor)
    )


def _wall_clock(expression: str, pattern: Pattern, zone: str | None, warn: Warn) -> Json:
    if zone is None:
        if pattern.times.hours != ALL_HOURS or pattern.days != Days():
            warn("no timeZone, so UTC is assumed; set it if kube-controller-manager runs in another zone")
    elif _meets_a_clock_change({"cron": expression, "timeZone": zone}):
        warn(
            "a time that daylight saving skips or repeats now runs once; for CronJob's way, set"
            " daylightSaving: {gap: Skip, repeat: Both}"
        )
    return {"cron": expression}


def _meets_a_clock_change(timing: Json) -> bool:
    counts = {
        compile_schedule(parse(Timing, {**timing, "daylightSaving": rule})).count(*_SAMPLE_YEARS)
        for rule in ({}, {"gap": "Skip"}, {"repeat": "Both"})
    }
    return len(counts) > 1
