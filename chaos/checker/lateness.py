"""Checks that pods are never early, and are on time while no fault is active."""

import math
from collections.abc import Iterator

from chaos.checker.findings import Finding, Rule
from chaos.evidence import Evidence


def check_lateness(evidence: Evidence) -> Iterator[Finding]:
    for pod in evidence.pods:
        if pod.schedule and pod.seen_at < pod.due:
            yield Finding(Rule.EARLY, f"{pod.name} was {pod.due - pod.seen_at:.3f} s early")
    for tick, delay in quiet_delays(evidence).items():
        if delay > evidence.late_seconds:
            yield Finding(Rule.LATE, f"{tick} had its pod after {delay:.1f} s")


def quiet_delays(evidence: Evidence) -> dict[tuple[str, int], float]:
    """Return the delay of the first pod of each due time that the rule judges, or infinity if it had none.

    It judges the due times that nothing may hold up: their Job has no limit, they have no calendar or pause, and
    no fault began until their pods were overdue.
    """
    arrivals: dict[tuple[str | None, int], float] = {}
    for pod in sorted(evidence.pods, key=lambda pod: pod.seen_at):
        arrivals.setdefault((pod.schedule, pod.due), pod.seen_at)
    restricted = evidence.calendars.keys() | {pause.schedule for pause in evidence.pauses}
    return {
        (schedule, due): arrivals.get((schedule, due), math.inf) - due
        for schedule, job in evidence.targets.items()
        if evidence.policies[job] == "Allow" and schedule not in restricted
        for due in evidence.due_times[schedule]
        if any(
            quiet.began <= due <= quiet.ended - evidence.late_seconds for quiet in evidence.quiet_stretches
        )
    }
