"""Defines the work of a campaign or a soak test. Each scenario has a namespace of its own.

Every namespace has a Job and a schedule named `prompt`, so a mix-up between namespaces shows as a breach.
"""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from chaos.evidence import Calendar, Pause, RoundRobinTrial
from chaos.namespace import FINISHED, instant, resource, wait_until
from chaos.workload import LOST_NODE_SECONDS, Workload, real_job, simulated_job
from sandbox.client import Json

PROMPT_JOB, REAL_JOB, FAILING_NODE_JOB, RECREATED_JOB = "prompt", "real", "failing-node", "recreated"

_RETRY = {"limit": 2, "disruptionLimit": 1, "backoff": "1s", "maxBackoff": "1s"}
_NEXT_TASKS = {"extract": ["left", "right"], "left": ["load"], "right": ["load"], "load": []}
_SUB_FLOW_ITEMS, _CALLER_EVERY_SECONDS = ["a", "b"], 20
_PAUSE_SECONDS = 7
_CALENDAR_PERIODS, _PERIOD_SECONDS, _PERIOD_EVERY_SECONDS = 500, 6, 15
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Scale:
    schedules: int = 4
    """How many schedules fire every second."""
    real_pods: bool = False
    failing_node: Json | None = None
    """The fields that place a pod on the node that faults act on."""
    pool_namespace: str | None = None
    """The namespace of the scenario `pools`, if the campaign has it."""


Scenario = Callable[[Workload, Scale], None]


def queues(workload: Workload, scale: Scale) -> None:
    """Start schedules under the policies Skip, QueueLatest and Queue, requested runs, retries and flows."""
    tasks = [{"name": name, "jobName": "task", "next": after} for name, after in _NEXT_TASKS.items()]
    for task in _NEXT_TASKS:
        workload.evidence.tasks_before[task] = [name for name, after in _NEXT_TASKS.items() if task in after]
    workload.declare(
        simulated_job("skip", longest=5, concurrency={"limit": 2}),
        simulated_job("latest", longest=3, concurrency={"limit": 1, "policy": "QueueLatest"}),
        simulated_job("queue", longest=1, concurrency={"limit": 2, "policy": "Queue"}),
        simulated_job("mixed", longest=4, failure_rate=0.3, concurrency={"limit": 3}, retry=_RETRY),
        simulated_job(RECREATED_JOB, longest=4, concurrency={"limit": 1}),
        simulated_job("task", longest=1, failure_rate=0.1, concurrency={"limit": 2}, retry=_RETRY),
        resource("JobFlow", "flow", spec={"tasks": tasks, "concurrency": {"limit": 1}}),
    )
    add_prompt_schedule(workload)
    for number, job in zip(
        range(scale.schedules), itertools.cycle(("skip", "latest", "mixed", RECREATED_JOB))
    ):
        workload.schedule(f"{job}-{number}", job, 1)
    workload.schedule("queue", "queue", 3, prestart="3s")
    workload.schedule("flow", "flow", 5)
    if scale.real_pods:
        _add_real_schedule(workload, REAL_JOB, {})
        workload.declare(real_job("real-prestarted", "exec sleep 2", concurrency={"policy": "Allow"}))
        workload.schedule("real-prestarted", "real-prestarted", 15, prestart="10s")
    if scale.failing_node:
        _add_real_schedule(workload, FAILING_NODE_JOB, scale.failing_node)
    workload.produce(_request_runs)
    workload.produce(_run_round_robin_trials)
    _add_sub_flows(workload)


def _add_sub_flows(workload: Workload) -> None:
    """Request cycles of a flow whose only task runs a sub-flow for each of its items."""
    tasks = [{"name": name, "jobName": "sub-task", "next": after} for name, after in _NEXT_TASKS.items()]
    call = {"name": "call", "flowName": "called", "forEach": {"items": _SUB_FLOW_ITEMS}}
    called = {"tasks": tasks, "parameters": [{"name": "ITEM"}], "concurrency": {"limit": 2}}
    workload.declare(
        simulated_job("sub-task", longest=1, failure_rate=0.1, concurrency={"limit": 4}, retry=_RETRY),
        resource("JobFlow", "called", spec=called),
        resource("JobFlow", "caller", spec={"tasks": [call], "concurrency": {"limit": 1}}),
    )
    workload.produce(_request_callers)


def _request_callers(workload: Workload, _: Random) -> None:
    for number in itertools.count():
        name = f"caller-{number}"
        workload.evidence.callers[name] = len(_SUB_FLOW_ITEMS)
        workload.request_cycle(name, "caller")
        if workload.ending.wait(_CALLER_EVERY_SECONDS):
            return


def stops(workload: Workload, _: Scale) -> None:
    """Start a Job with shards, a schedule under the policy Replace, and runs that are stopped on request."""
    shards = {"count": 3, "parallelism": 2}
    workload.declare(
        simulated_job(
            "sharded", longest=2, failure_rate=0.2, concurrency={"limit": 1}, shards=shards, retry=_RETRY
        ),
        simulated_job("replaced", until_stopped=True, concurrency={"limit": 1, "policy": "Replace"}),
        simulated_job("stopped", until_stopped=True, concurrency={"limit": 1}),
    )
    add_prompt_schedule(workload)
    workload.schedule("sharded", "sharded", 4, prestart="2s")
    workload.schedule("replaced", "replaced", 4)
    workload.produce(_request_and_stop_runs)


def calendars(workload: Workload, scale: Scale) -> None:
    """Start schedules that a calendar excludes or defers, one that is paused, and one that is soon missed."""
    start = int(time.time()) + 4
    starts = range(start, start + _CALENDAR_PERIODS * _PERIOD_EVERY_SECONDS, _PERIOD_EVERY_SECONDS)
    periods = [(start, start + _PERIOD_SECONDS) for start in starts]
    exclude = {"periods": [{"from": instant(start), "to": instant(end)} for start, end in periods]}
    workload.namespace.apply(resource("JobCalendar", "blackouts", spec={"exclude": exclude}))
    # These Jobs are seldom full, so the checker notices an Overlap there even while faults are active.
    workload.declare(*(simulated_job(name, concurrency={"limit": 4}) for name in ("roomy", "paused")))
    if not wait_until(lambda: workload.status("jobcalendars", "blackouts"), _TIMEOUT_SECONDS, pause=0.2):
        raise TimeoutError("Rota never read the calendar")
    add_prompt_schedule(workload)
    for name, step, when_excluded in (("excluded", 3, "Skip"), ("deferred", 6, "Defer")):
        workload.evidence.calendars[name] = Calendar(periods, defers=when_excluded == "Defer")
        workload.schedule(name, "roomy", step, calendars=["blackouts"], whenExcluded=when_excluded)
    workload.schedule("impatient", "roomy", 5, misfire_after=3)
    workload.schedule("paused", "paused", 2, prestart="2s")
    workload.produce(_pause_repeatedly)
    if scale.pool_namespace:
        shared = [{"name": "db", "namespace": scale.pool_namespace}]
        workload.declare(
            simulated_job("guest", longest=1, concurrency={"limit": 3, "policy": "Queue"}, pools=shared)
        )
        workload.schedule("guest", "guest", 6, priority=9, prestart="4s")


def pools(workload: Workload, _: Scale) -> None:
    """Start Jobs of different sizes that share two pools, with priorities, and with weights and limits for groups."""
    workload.declare_pool(
        "db", 4, {"name": workload.namespace.name, "weight": 3, "limit": 3}, {"name": "*", "limit": 1}
    )
    workload.declare_pool("api", 1)
    db, api, shards = {"name": "db"}, {"name": "api"}, {"count": 3, "parallelism": 3}
    groups = {"limit": 4, "limitPerGroup": 1, "groups": [{"name": "a", "weight": 2}]}
    workload.declare(
        simulated_job("small", longest=2, failure_rate=0.2, concurrency=groups, retry=_RETRY, pools=[db]),
        simulated_job("large", longest=1, concurrency={"limit": 2}, pools=[db | {"slots": 2}, api]),
        simulated_job("wide", longest=1, concurrency={"limit": 2}, shards=shards, pools=[db]),
        simulated_job("caller", longest=1, concurrency={"limit": 2}, pools=[api]),
    )
    add_prompt_schedule(workload, prestart="2s")
    workload.produce(_request_bursts_for_pools)
    workload.produce(partial(_run_round_robin_trials, weighted=True))


SCENARIOS: tuple[Scenario, ...] = (queues, stops, calendars, pools)


def add_prompt_schedule(workload: Workload, **spec: Any) -> None:
    """Add a schedule whose pods never have to wait, so that their lateness can be judged."""
    workload.declare(simulated_job(PROMPT_JOB, concurrency={"policy": "Allow"}))
    workload.schedule(PROMPT_JOB, PROMPT_JOB, 3, **spec)


def _add_real_schedule(workload: Workload, name: str, placement: Json) -> None:
    spec = {"concurrency": {"limit": 1}, "retry": _RETRY, "lostNodeTimeout": f"{LOST_NODE_SECONDS}s"}
    workload.declare(real_job(name, "exec sleep 6", pod=placement, **spec))
    workload.schedule(name, name, 2)


def _request_runs(workload: Workload, rng: Random) -> None:
    for number in itertools.count():
        if workload.ending.wait(rng.uniform(0, 8)):
            return
        workload.request(f"asked-{number}", "mixed", group=rng.choice("abc"))


def _request_bursts_for_pools(workload: Workload, rng: Random) -> None:
    """Ask for more than the pools can take at once, and then leave them time to catch up."""
    for burst in itertools.count():
        for index, job in enumerate(
            rng.sample(("small", "small", "small", "large", "wide", "caller", "caller"), 7)
        ):
            workload.request(
                f"{job}-{burst}-{index}", job, group=rng.choice("aab"), priority=rng.choice((0, 0, 5, -1))
            )
        if workload.ending.wait(rng.uniform(10, 25)):
            return


def _request_and_stop_runs(workload: Workload, rng: Random) -> None:
    for name in (f"stopped-{number}" for number in itertools.count()):
        workload.request(name, "stopped")
        workload.ending.wait(rng.uniform(0, 5))
        before = time.time()
        workload.namespace.request(
            "PATCH", "jobruns", name, {"spec": {"stop": rng.choice(("Graceful", "Force"))}}
        )
        workload.evidence.stops[name] = before, time.time()
        if workload.ending.wait(rng.uniform(0, 4)):
            return


def _pause_repeatedly(workload: Workload, rng: Random) -> None:
    """Pause the schedule and its Job in turn. Each pause runs out by itself."""
    for plural in itertools.cycle(("jobschedules", "jobs")):
        if workload.ending.wait(rng.uniform(3, 6)):
            return
        pause = Pause("paused", time.time(), int(time.time()) + _PAUSE_SECONDS)
        workload.evidence.pauses.append(pause)
        annotations = {"rota.dev/paused-until": instant(pause.until)}
        workload.namespace.request("PATCH", plural, "paused", {"metadata": {"annotations": annotations}})
        while time.time() < pause.until and not workload.ending.wait(0.5):
            if workload.status(plural, "paused").get("pause", {}).get("until") == instant(pause.until):
                pause.shown_at = time.time()
                workload.ending.wait(pause.until - time.time())


def _run_round_robin_trials(workload: Workload, rng: Random, *, weighted: bool = False) -> None:
    for number in itertools.count():
        if workload.ending.is_set():
            return
        name, groups = f"round-robin-{number}", rng.choices("abcd", (5, 2, 2, 1), k=10)
        trial = RoundRobinTrial(
            {f"{name}-{index}": group for index, group in enumerate(groups)}, _version(workload)
        )
        if weighted:
            trial.weights, trial.priorities = {"a": 3}, {run: rng.choice((0, 0, 1)) for run in trial.groups}
        _run_round_robin_trial(workload, name, trial)
        workload.ending.wait(10 if weighted else 0)


def _run_round_robin_trial(workload: Workload, name: str, trial: RoundRobinTrial) -> None:
    """Queue runs behind a limit of 0, and then let them start one at a time."""
    weights = [{"name": group, "weight": weight} for group, weight in trial.weights.items()]
    workload.declare(job := simulated_job(name, longest=1, concurrency={"limit": 0, "groups": weights}))
    for run, group in trial.groups.items():
        workload.request(run, name, group=group, priority=trial.priorities.get(run, 0))
    queued = _await(workload, trial, lambda phase: phase == "Queued")
    job["spec"]["concurrency"]["limit"] = 1
    workload.declare(job)
    if _await(workload, trial, lambda phase: phase in FINISHED) and queued:
        trial.ended = _version(workload)
        workload.evidence.round_robin_trials.append(trial)
        for run in trial.groups:
            workload.namespace.request("DELETE", "jobruns", run)
        workload.namespace.request("DELETE", "jobs", name)


def _await(workload: Workload, trial: RoundRobinTrial, wanted: Callable[[str | None], bool]) -> bool:
    for run in trial.groups:
        while not wanted(workload.status("jobruns", run).get("phase")):
            if workload.ending.wait(0.5):
                return False
    return True


def _version(workload: Workload) -> int:
    return int(workload.namespace.request("GET", "leases")["metadata"]["resourceVersion"])
