"""Checks that shards, stops, the Replace policy, calendars and pauses had their effect on the pods."""

from collections.abc import Iterator

from chaos.checker.findings import Finding, Rule
from chaos.checker.reading import ended_before, grouped, histories, reacted_by
from chaos.evidence import Evidence, Pod


def check_controls(evidence: Evidence) -> Iterator[Finding]:
    yield from _shards(evidence)
    for pod in evidence.pods:
        yield from _stop_had_effect(evidence, pod)
        yield from _stop_had_cause(evidence, pod)
        yield from _ran_when_allowed(evidence, pod)


def _shards(evidence: Evidence) -> Iterator[Finding]:
    pods_by_run = grouped((pod for pod in evidence.pods if pod.job in evidence.shards), lambda pod: pod.run)
    for run_name, pods in pods_by_run.items():
        for pod in pods:
            working = [
                other.name for other in pods if other.opened <= pod.opened and not ended_before(other, pod)
            ]
            if len(working) > evidence.shards[pod.job].parallelism:
                yield Finding(Rule.PARALLELISM, f"{run_name} at version {pod.opened}: {working}")
    for run in (run for history in histories(evidence) for run in history.runs):
        if run.job in evidence.shards and run.phase == "Succeeded":
            done = {pod.shard for pod in pods_by_run.get(run.name, ()) if pod.exit_code == 0}
            if done != set(range(evidence.shards[run.job].count)):
                yield Finding(Rule.MISSING_SHARD, f"{run.name} succeeded with the shards {sorted(done)}")


def _stop_had_effect(evidence: Evidence, pod: Pod) -> Iterator[Finding]:
    """Check that the pod was signalled or deleted, unless it ended by itself first."""
    stopped_at = pod.stopped_at or pod.ended_at
    if pod.run in evidence.stops:
        if stopped_at > reacted_by(evidence, max(evidence.stops[pod.run][1], pod.seen_at)):
            yield Finding(Rule.STOP_IGNORED, f"{pod.run} kept its pod {pod.name}")
    elif pod.schedule and evidence.policies.get(pod.job) == "Replace":
        next_due = next((due for due in evidence.due_times[pod.schedule] if due > pod.seen_at), None)
        if next_due and stopped_at > reacted_by(evidence, next_due):
            yield Finding(
                Rule.NOT_REPLACED, f"{pod.work} kept its pod {pod.name} after the tick at {next_due}"
            )


def _stop_had_cause(evidence: Evidence, pod: Pod) -> Iterator[Finding]:
    if pod.stopped_at is None or pod.uid in evidence.deleted_pods or pod.job in evidence.deleted_jobs:
        return
    if pod.run in evidence.stops:
        had_cause = pod.stopped_at >= evidence.stops[pod.run][0]
    elif pod.schedule and evidence.policies.get(pod.job) == "Replace":
        had_cause = pod.stopped_at >= pod.due + evidence.due_times[pod.schedule].step
    else:
        had_cause = False
    if not had_cause:
        # A restored database may start a run again whose JobRun is gone, and Rota then stops that run.
        excused = any(
            pod.run not in loss.shown
            and pod.stopped_at > loss.time
            and pod.run in {run.name for run in loss.history.runs}
            for loss in evidence.losses
        )
        yield Finding(Rule.STOPPED_WITHOUT_CAUSE, f"{pod.work} had its pod {pod.name} stopped", excused)


def _ran_when_allowed(evidence: Evidence, pod: Pod) -> Iterator[Finding]:
    calendar = evidence.calendars.get(pod.schedule or "")
    reopens_at = calendar and calendar.reopens_at(pod.due)
    if calendar and reopens_at and not (calendar.defers and pod.seen_at >= reopens_at):
        yield Finding(Rule.RAN_EXCLUDED, f"{pod.work} has the pod {pod.name}")
    if any(
        pause.schedule == pod.schedule and pause.shown_at < pod.due < pause.until for pause in evidence.pauses
    ):
        yield Finding(Rule.RAN_PAUSED, f"{pod.work} has the pod {pod.name}")
