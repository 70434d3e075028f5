"""Runs a campaign: injects major and minor faults into a workload, waits for the work to finish, and checks it."""

import copy
import itertools
import json
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from chaos.checker import Finding, check, check_pools, quiet_delays
from chaos.environment import Environment, NoLeaderError
from chaos.estimates import Error, EstimateRecorder
from chaos.evidence import Evidence, QuietStretch, save_evidence
from chaos.faults import Fault, FaultContext
from chaos.hostile import HostileNamespace
from chaos.losses import take_dump
from chaos.namespace import FINISHED, wait_until
from chaos.operators import SOURCE
from chaos.records import CursorRecorder, read_history
from chaos.scenarios import PROMPT_JOB, SCENARIOS, Scale, Scenario, pools
from chaos.workload import Workload
from sandbox import Sandbox
from sandbox.images import PYTHON

_RECOVERY_SECONDS = 60


@dataclass(frozen=True)
class Plan:
    seed: int
    faults: int
    major: Sequence[Fault]
    minor: Sequence[Fault]
    schedules: int = 4
    real_pods: bool = False
    source: Path = SOURCE
    seconds: float = math.inf
    """No more faults are injected after this many seconds, even if there were fewer than `faults`."""
    rest_seconds: float = 300
    """After the last fault, the backlog must shrink at least once in this many seconds."""
    scenarios: Sequence[Scenario] = SCENARIOS
    replicas: int = 3
    hostile: bool = False
    """Whether a hostile namespace works alongside. It needs a sandbox with a node, which nothing else uses."""
    workers: bool = False
    """Whether a JobWorker works in a namespace of its own. It needs a sandbox with a node."""
    faults_between_quiet_stretches: int = 80
    quiet_seconds: float = 15
    late_seconds: float = 5
    """How late a pod may be in a quiet stretch."""


@dataclass(frozen=True)
class Verdict:
    """The evidence of every namespace, and what the checker found in it."""

    evidence: list[Evidence]
    findings: list[Finding]
    delays: list[float]
    """The delay of the pod of each due time that the rule for lateness judged."""

    @property
    def breaches(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.excused]

    @property
    def passed(self) -> bool:
        return bool(self.delays) and not self.breaches


@dataclass(frozen=True)
class Outcome:
    faults: Counter[str]
    verdict: Verdict
    terms_by_clock: dict[str, int]
    hostile_acts: Counter[str]
    estimate_errors: list[Error]


def judge(namespaces: list[Evidence]) -> Verdict:
    findings = [
        replace(finding, detail=f"{evidence.namespace}: {finding.detail}")
        for evidence in namespaces
        for finding in check(evidence)
    ]
    findings += check_pools(namespaces)
    return Verdict(
        namespaces, findings, [delay for evidence in namespaces for delay in quiet_delays(evidence).values()]
    )


def run_campaign(box: Sandbox, directory: Path, plan: Plan) -> Outcome:
    """Run one campaign. The replicas' logs, the journal of faults and the evidence are left in the directory."""
    with ExitStack() as stack:
        extra_node = stack.enter_context(box.extra_node()) if plan.real_pods else None
        hostile = stack.enter_context(closing(HostileNamespace(box))) if plan.hostile else None
        if plan.workers:
            with box.host_network():
                box.ensure_python_image()
        env = Environment(
            stack,
            box,
            directory,
            plan.source,
            plan.seed,
            workloads=len(plan.scenarios),
            also_served=[hostile.name] if hostile else [],
            replicas=plan.replicas,
            workers=plan.workers,
            real_gate=plan.real_pods,
        )
        env.extra_node = extra_node
        namespaces = [workload.evidence for workload in env.workloads]
        stack.enter_context(closing(CursorRecorder(lambda: env.database, namespaces)))
        estimates = EstimateRecorder(lambda: env.database, [evidence.namespace for evidence in namespaces])
        stack.callback(estimates.close)
        _start_work(env, plan)
        take_dump(env)
        if hostile:
            hostile.start([workload.namespace for workload in env.workloads], env.leader_url)
        injector = _FaultInjector(env, plan)
        try:
            injector.run()
        except NoLeaderError as error:
            namespaces[0].unfinished_work.append(str(error))
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda workload: _finish_work(env, workload, plan.rest_seconds), env.workloads))
        if env.worker_load:
            env.worker_load.finish()
        namespaces[0].unfinished_work += _crashes(env)
        namespaces[0].stale_commits = env.terms.stale_commits
        for evidence in namespaces:
            evidence.terms = env.terms.in_order
        terms = {replica.name: replica.terms_led for replica in env.replicas}
        save_evidence(directory / "evidence.json", namespaces := copy.deepcopy(namespaces))
    return Outcome(
        injector.hits, judge(namespaces), terms, hostile.acts if hostile else Counter(), estimates.errors
    )


def _start_work(env: Environment, plan: Plan) -> None:
    env.leader()
    workloads = dict(zip(plan.scenarios, env.workloads, strict=False))
    scale = Scale(
        plan.schedules,
        plan.real_pods,
        env.extra_node.placement if env.extra_node else None,
        workloads[pools].namespace.name if pools in workloads else None,
    )
    for workload in env.workloads:
        workload.evidence.late_seconds = plan.late_seconds
    if env.worker_load:
        env.worker_load.start(PYTHON, env.services["clients"].url)
    for scenario, workload in workloads.items():
        scenario(workload, scale)
    if plan.faults:
        wait_until(lambda: env.observer.pods, _RECOVERY_SECONDS)


def _finish_work(env: Environment, workload: Workload, seconds: float) -> None:
    """End the workload, wait for its runs to finish, and complete its evidence.

    The wait is repeated for as long as the backlog shrinks, because its speed depends on the machine.
    """
    workload.finish()
    evidence, left = workload.evidence, env.unfinished_work(workload)
    while not wait_until(lambda: not env.unfinished_work(workload), seconds, pause=1):
        before, left = left, env.unfinished_work(workload)
        if len(left) >= len(before):
            evidence.unfinished_work += left
            break
    evidence.pods, evidence.held_uids = workload.observer.pods, set(workload.observer.held_uids)
    evidence.history = read_history(env.database, evidence.namespace)


def _crashes(env: Environment) -> list[str]:
    operators = (operator for replica in env.replicas for operator in replica.processes)
    crashed = (operator for operator in operators if (operator.process.poll() or 0) > 0)
    return [f"an operator exited by itself: {operator.log}" for operator in crashed]


class _FaultInjector:
    """Injects one major fault at a time, and meanwhile one minor fault at a time from a second thread.

    The faults come in rounds, and a quiet stretch follows each round.
    """

    def __init__(self, env: Environment, plan: Plan) -> None:
        self._env, self._plan = env, plan
        self._over, self._end = threading.Event(), time.monotonic() + plan.seconds
        self._major_faults = _shuffled(plan.major, f"{plan.seed}/major")
        self._minor_faults = _shuffled(plan.minor, f"{plan.seed}/minor")
        self.hits = Counter[str]()

    def run(self) -> None:
        """Return during the last quiet stretch, which lasts until the campaign ends."""
        for number in itertools.count():
            self._inject_until(
                min(self._plan.faults, self.hits.total() + self._plan.faults_between_quiet_stretches)
            )
            self._wait_for_recovery(f"recovered-{number}")
            stretch = QuietStretch(time.time())
            for workload in self._env.workloads:
                workload.evidence.quiet_stretches.append(stretch)
            time.sleep(self._plan.quiet_seconds)
            if self._has_reached(self._plan.faults):
                return
            stretch.ended = time.time()

    def _has_reached(self, faults: int) -> bool:
        return self.hits.total() >= faults or time.monotonic() > self._end

    def _wait_for_recovery(self, run_name: str) -> None:
        """Wait until every replica has started, and a new run has gone all the way through in each namespace.

        After a minute the quiet stretch begins anyway, so a Rota that does not recover is found to be late.
        """
        deadline = time.monotonic() + _RECOVERY_SECONDS
        self._env.leader()
        wait_until(
            lambda: all(replica.has_started for replica in self._env.replicas), _RECOVERY_SECONDS, pause=0.5
        )
        for workload in self._env.workloads:
            workload.request(run_name, PROMPT_JOB)
        wait_until(
            lambda: all(
                workload.status("jobruns", run_name).get("phase") in FINISHED
                for workload in self._env.workloads
            ),
            deadline - time.monotonic(),
            pause=0.3,
        )

    def _inject_until(self, faults: int) -> None:
        self._over.clear()
        with ThreadPoolExecutor() as pool:
            minor = pool.submit(self._minor)
            try:
                self._major(faults)
            finally:
                self._over.set()
            minor.result()

    def _major(self, faults: int) -> None:
        while not self._has_reached(faults):
            fault, rng = next(self._major_faults)
            self._env.leader()
            time.sleep(rng.uniform(0, 2))
            self._inject(fault, FaultContext(self._env, self._env.leader(), rng))

    def _minor(self) -> None:
        for fault, rng in self._minor_faults:
            time.sleep(rng.uniform(0, 0.5))
            while not self._over.is_set() and (leader := self._env.current_leader()) is None:
                time.sleep(0.1)
            if self._over.is_set() or leader is None:
                return
            self._inject(fault, FaultContext(self._env, leader, rng))

    def _inject(self, fault: Fault, context: FaultContext) -> None:
        entry = {"time": time.time(), "version": self._env.observer.version, "leader": context.leader.name}
        self.hits[fault.name] += (hit := fault.inject(context))
        with (self._env.directory / "faults.jsonl").open("a") as journal:
            print(json.dumps({"fault": fault.name, "hit": hit, **entry}), file=journal)


def _shuffled(faults: Sequence[Fault], seed: str) -> Iterator[tuple[Fault, Random]]:
    """Yield the faults endlessly, in shuffled rounds, so that every kind occurs.

    Each fault gets its own random generator, so that its timing cannot change which faults follow.
    """
    rng, weighted = Random(seed), [fault for fault in faults for _ in range(fault.weight)]
    while weighted:
        yield from ((fault, Random(rng.random())) for fault in rng.sample(weighted, len(weighted)))
