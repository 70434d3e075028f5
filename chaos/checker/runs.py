"""Checks that each due time and request ran once, within its limits and in its turn, and is in the history."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import pairwise, takewhile

from chaos.checker.findings import Finding, Rule
from chaos.checker.reading import HEAD_START_SECONDS, ended_before, grouped, histories, ticks_of
from chaos.evidence import Evidence, History, Loss, Pod, RoundRobinTrial, Run

_OUTCOMES = ("Succeeded", "Failed")
_RECORDING_SECONDS = 2
"""A leader that still commits this long after a pod has appeared must have recorded that pod."""


def check_runs(evidence: Evidence) -> Iterator[Finding]:
    yield from _due_times(evidence)
    yield from _requests(evidence)
    yield from _attempts(evidence)
    yield from _limits(evidence)
    for trial in evidence.round_robin_trials:
        yield from _round_robin(evidence, trial)
    yield from _flows(evidence)
    yield from _sub_flows(evidence)
    yield from _history(evidence)


def _due_times(evidence: Evidence) -> Iterator[Finding]:
    """Check that every due time is accounted for exactly once.

    It must appear in at least one of the campaign's databases, as a skip or as a run that ended or had a pod. No
    database may hold it twice.
    """
    due = {(name, time) for name, times in evidence.due_times.items() for time in times}
    allowed = due | {
        (name, time)
        for name, times in evidence.due_times.items()
        for time in range(times.start, evidence.end_noticed + 1, times.step)
    }
    settled = {(pod.schedule, pod.due) for pod in evidence.pods}
    for history in histories(evidence):
        runs = [run for run in (*history.runs, *history.worker_runs) if run.schedule]
        counts = Counter((run.schedule, run.due) for run in runs)
        settled |= {(run.schedule, run.due) for run in runs if run.phase not in ("Queued", "Starting")}
        for skip in history.skips:
            times = ticks_of(evidence, skip)
            counts.update((skip.schedule, time) for time in times)
            settled.update((skip.schedule, time) for time in times)
            if len(times) != skip.count:
                yield Finding(Rule.HISTORY, f"{skip} spans {len(times)} due times")
        yield from (Finding(Rule.DOUBLED, f"{tick}") for tick, count in counts.items() if count > 1)
        yield from (Finding(Rule.NEVER_DUE, f"{tick} is in the history") for tick in counts.keys() - allowed)
    # The tick of a worker's Job exists only in the database, so it is lost with a database that held it.
    forgotten = {(run.schedule, run.due) for loss in evidence.losses for run in loss.history.worker_runs}
    yield from (Finding(Rule.LOST, f"{tick}", tick in forgotten) for tick in sorted(due - settled))
    for pod in evidence.pods:
        if pod.schedule and (pod.schedule, pod.due) not in allowed:
            yield Finding(Rule.NEVER_DUE, f"{pod.work} has the pod {pod.name}")


def _requests(evidence: Evidence) -> Iterator[Finding]:
    started = {pod.run for pod in evidence.pods} | evidence.stops.keys()
    yield from (Finding(Rule.LOST, f"{name} had no pod") for name in evidence.requests if name not in started)


def _left_no_trace(evidence: Evidence, earlier: Pod, later: Pod) -> bool:
    return any(
        earlier.uid not in loss.pods_present and earlier.run not in loss.shown_finished
        for loss in evidence.losses
        if loss.version < later.opened and _was_known(earlier, loss.history, loss.version)
    )


def _was_known(pod: Pod, history: History, version: int) -> bool:
    """Whether the pod or its run existed when the database was lost.

    The run counts too, because a create that was in flight at that moment produces its pod later.
    """
    return pod.opened <= version or any(run.name == pod.run for run in history.runs)


def _deleted_unrecorded(evidence: Evidence, pod: Pod) -> bool:
    """Whether a fault deleted the pod before it could be recorded, because its leader was lost or had no watch."""
    leaders = [term for term in evidence.terms if term.began < pod.ended_at]
    leader_was_lost = bool(leaders) and all(
        term.last_commit < pod.seen_at + _RECORDING_SECONDS for term in leaders
    )
    was_unwatched = any(
        began <= pod.seen_at and pod.ended_at <= ended for began, ended in evidence.watch_outages
    )
    return (
        pod.uid in evidence.deleted_pods
        and (leader_was_lost or was_unwatched)
        and not any(pod.uid in run.pod_uids for history in histories(evidence) for run in history.runs)
    )


def _spends_no_retry(evidence: Evidence, pod: Pod) -> bool:
    """Whether the node refused the pod, or a fault deleted a prestarted pod before any node had it."""
    deleted_unplaced = pod.uid in evidence.deleted_pods and not pod.placed
    return pod.refused_by_node or (pod.uid in evidence.held_uids and deleted_unplaced)


def _attempts(evidence: Evidence) -> Iterator[Finding]:
    """Check that each attempt has one pod, and starts only after the previous attempt has failed."""
    for work, pods in grouped(
        sorted(evidence.pods, key=lambda pod: pod.opened), lambda pod: f"{pod.work}, shard {pod.shard}"
    ).items():
        free = sum(_spends_no_retry(evidence, pod) for pod in pods)
        if pods[0].attempt != 1 or pods[-1].attempt - free > evidence.most_attempts[pods[0].job]:
            yield Finding(Rule.RETRY, f"{work} had the attempts {[pod.attempt for pod in pods]}")
        for earlier, later in pairwise(pods):
            detail, excused = (
                f"{work}: {earlier.name}, then {later.name}",
                _left_no_trace(evidence, earlier, later),
            )
            if later.attempt <= earlier.attempt:
                created_again = later.name == earlier.name and _deleted_unrecorded(evidence, earlier)
                yield Finding(Rule.SECOND_POD, detail, excused or created_again)
            elif later.attempt != earlier.attempt + 1:
                yield Finding(Rule.RETRY, detail)
            elif not ended_before(earlier, later):
                yield Finding(Rule.RETRY, detail, _given_up_before(evidence, earlier, later))
            elif _succeeded(earlier) and earlier.uid not in evidence.deleted_pods:
                yield Finding(Rule.RETRY, f"{detail}, after a success", excused)


def _given_up_before(evidence: Evidence, earlier: Pod, later: Pod) -> bool:
    """Whether the earlier pod's node had been silent for the Job's `lostNodeTimeout` when the later pod appeared."""
    timeout = evidence.lost_node_seconds.get(earlier.job)
    return bool(timeout and earlier.delete_deadline and later.seen_at >= earlier.delete_deadline + timeout)


def _succeeded(pod: Pod) -> bool:
    return pod.exit_code == 0 and not pod.disturbed and not pod.evicted_by_kubelet


def _limits(evidence: Evidence) -> Iterator[Finding]:
    for job, pods in grouped(evidence.pods, lambda pod: pod.job).items():
        working: list[Pod] = []
        for pod in sorted(pods, key=lambda pod: pod.opened):
            working = [*(other for other in working if not ended_before(other, pod)), pod]
            if _slots_of(evidence, working) > evidence.limits[job]:
                holding = [other for other in working if not _given_up_before(evidence, other, pod)]
                detail = f"{job} at version {pod.opened}: {[other.name for other in working]}"
                yield Finding(Rule.LIMIT, detail, _slots_of(evidence, holding) <= evidence.limits[job])


def _slots_of(evidence: Evidence, pods: list[Pod]) -> int:
    """Count the slots that these pods fill. The shards of one run share a slot."""
    return len({pod.run if pod.job in evidence.shards else pod.uid for pod in pods})


def round_robin_order(groups: dict[str, str], weights: dict[str, int] | None = None) -> list[str]:
    """Return runs of one priority in the order in which they should start, given the group of each run.

    The first group in line starts as many of its oldest runs as its weight, and then moves to the back of the line.
    """
    line, order = deque(grouped(groups, groups.__getitem__).items()), []
    while line:
        group, runs = line.popleft()
        weight = (weights or {}).get(group, 1)
        order += runs[:weight]
        if runs[weight:]:
            line.append((group, runs[weight:]))
    return order


def _round_robin(evidence: Evidence, trial: RoundRobinTrial) -> Iterator[Finding]:
    """Check the order of a trial's pods, up to its first retry.

    A retry, such as that of a pod which the kubelet refused, takes a turn of its group whenever its backoff ends.
    The order from then on depends on timing.
    """
    pods = sorted((pod for pod in evidence.pods if pod.run in trial.groups), key=lambda pod: pod.opened)
    seen = [pod.run for pod in takewhile(lambda pod: pod.attempt == 1, pods)]
    by_priority = grouped(trial.groups, lambda run: trial.priorities.get(run, 0))
    expected = [
        run
        for priority in sorted(by_priority, reverse=True)
        for run in round_robin_order({run: trial.groups[run] for run in by_priority[priority]}, trial.weights)
    ]
    if len(seen) < len(pods):
        expected = expected[: len(seen)]
    if seen != expected:
        # Only the database knows which group is next, so losing it may change the order.
        excused = any(trial.began <= loss.version <= trial.ended for loss in evidence.losses)
        yield Finding(Rule.ROUND_ROBIN, f"{seen}, not {expected}", excused)


def _flows(evidence: Evidence) -> Iterator[Finding]:
    cycles = grouped((pod for pod in evidence.pods if pod.task), lambda pod: pod.cycle)
    for pods in cycles.values():
        for pod in pods:
            done = {other.task for other in pods if other.exit_code == 0 and ended_before(other, pod)}
            if missing := set(evidence.tasks_before[pod.task or ""]) - done:
                yield Finding(Rule.FLOW, f"{pod.work} started before {sorted(missing)} had succeeded")
    for run in evidence.history.runs:
        done = {pod.task for pod in cycles.get(run.name, ()) if pod.exit_code == 0}
        has_own_pods = run.is_cycle and run.name not in evidence.callers
        if has_own_pods and run.phase == "Succeeded" and done != evidence.tasks_before.keys():
            yield Finding(Rule.FLOW, f"{run.name} succeeded with only {done}")


def _sub_flows(evidence: Evidence) -> Iterator[Finding]:
    """Check that each item ran one sub-flow, and that a caller succeeded only if all of them ran to their end.

    The name of a sub-flow's cycle begins with that of its caller.
    """
    cycles = grouped((pod for pod in evidence.pods if pod.task), lambda pod: pod.cycle or "")
    succeeded = {run.name for run in evidence.history.runs if run.phase == "Succeeded"}
    for caller, count in evidence.callers.items():
        called = [pods for cycle, pods in cycles.items() if cycle.startswith(f"{caller}-")]
        done = [{pod.task for pod in pods if pod.exit_code == 0} for pods in called]
        if len(called) > count:
            yield Finding(Rule.DOUBLED, f"{caller} ran {len(called)} sub-flows for {count} items")
        elif caller in succeeded and done != [set(evidence.tasks_before)] * count:
            yield Finding(Rule.FLOW, f"{caller} succeeded with only {done}")


def _history(evidence: Evidence) -> Iterator[Finding]:
    pods = grouped(evidence.pods, lambda pod: pod.run)
    runs = [run for history in histories(evidence) for run in history.runs if not run.is_cycle]
    recorded = {uid for run in runs for uid in run.pod_uids}
    for pod in evidence.pods:
        if pod.uid not in recorded:
            excused = _deleted_unrecorded(evidence, pod) or any(
                pod.uid not in loss.pods_present and _is_open_in(loss.history, pod.run)
                for loss in evidence.losses
            )
            yield Finding(Rule.HISTORY, f"no run has the pod {pod.name}", excused)
    for uid in recorded - {pod.uid for pod in evidence.pods} - evidence.held_uids:
        yield Finding(Rule.HISTORY, f"the pod {uid} was never seen")
    for run in runs:
        run_pods = pods.get(run.name, [])
        if not _result_fits(evidence, run, run_pods):
            excused = run.reason in ("Cancelled", "PodLost") and any(
                _result_lost(loss, run, run_pods) for loss in evidence.losses
            )
            yield Finding(Rule.HISTORY, f"{run.name} is {run.phase} ({run.reason}): {run_pods}", excused)


def _result_lost(loss: Loss, run: Run, pods: list[Pod]) -> bool:
    """Whether the run's result was lost with the database.

    The restored database then has the run as unfinished, and Rota sees only that its object or pod is gone.
    """
    ended = any(earlier.name == run.name and earlier.phase in _OUTCOMES for earlier in loss.history.runs)
    return ended and run.name not in loss.shown and loss.pods_present.isdisjoint(pod.uid for pod in pods)


def _is_open_in(history: History, name: str) -> bool:
    return any(run.name == name and run.phase not in _OUTCOMES for run in history.runs)


def _result_fits(evidence: Evidence, run: Run, pods: list[Pod]) -> bool:
    if run.phase == "Succeeded":
        return any(pod.exit_code == 0 and not pod.evicted_by_kubelet for pod in pods)
    if run.phase == "Failed":
        if run.reason == "NodeRefused":
            return False  # A refusal always leads to another attempt, so it is never the result of a run.
        return any(not _succeeded(pod) or pod.uid in evidence.deleted_pods for pod in pods)
    if run.phase == "Stopped":
        return _had_cause_to_stop(evidence, run)
    return run.phase != "Skipped" or run.job in evidence.deleted_jobs


def _had_cause_to_stop(evidence: Evidence, run: Run) -> bool:
    if run.schedule and evidence.policies.get(run.job) == "Replace":
        next_due = run.due + evidence.due_times[run.schedule].step
        # A run that was recovered from its status has its time rounded down to a whole second.
        return next_due - HEAD_START_SECONDS <= run.finished_at or run.finished_at == next_due - 1
    return run.job in evidence.deleted_jobs or run.name in evidence.stops
