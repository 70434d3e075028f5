"""Runs a campaign: injects major and minor faults into a workload, waits for the work to finish, and checks it."""

import json
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random

from chaos.checker import Finding, check
from chaos.environment import Environment, NoLeaderError
from chaos.evidence import Evidence
from chaos.faults import Fault, FaultContext
from chaos.losses import take_dump
from chaos.namespace import wait_until
from chaos.operators import SOURCE
from chaos.records import read_history
from sandbox import Sandbox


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


@dataclass(frozen=True)
class Outcome:
    faults: Counter[str]
    evidence: Evidence
    findings: list[Finding]
    terms_by_clock: dict[str, int]

    @property
    def breaches(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.excused]

    @property
    def due_times(self) -> int:
        return sum(map(len, self.evidence.due_times.values()))


def run_campaign(box: Sandbox, directory: Path, plan: Plan) -> Outcome:
    """Run one campaign. The replicas' logs, the journal of faults and the evidence are left in the directory."""
    with ExitStack() as stack:
        extra_node = stack.enter_context(box.extra_node()) if plan.real_pods else None
        env = Environment(stack, box, directory, plan.source, plan.seed)
        env.leader()
        env.extra_node = extra_node
        placement = extra_node.placement if extra_node else None
        env.workload.start(schedules=plan.schedules, real_pods=plan.real_pods, failing_node=placement)
        wait_until(lambda: env.observer.pods, 60)
        take_dump(env)
        injector, evidence = _FaultInjector(env, plan), env.evidence
        try:
            injector.run()
            env.leader()
        except NoLeaderError as error:
            evidence.unfinished_work.append(str(error))
        env.workload.finish()
        evidence.unfinished_work += _wait_for_work_to_finish(env, plan.rest_seconds)
        evidence.unfinished_work += _crashes(env)
        evidence.pods, evidence.history = env.observer.pods, read_history(env.database)
        terms = {replica.name: replica.terms_led for replica in env.replicas}
    (directory / "evidence.json").write_text(json.dumps(asdict(evidence), default=_as_json))
    return Outcome(injector.hits, evidence, check(evidence), terms)


def _wait_for_work_to_finish(env: Environment, seconds: float) -> list[str]:
    """Wait for all work to finish, and return whatever does not.

    The wait is repeated for as long as the backlog shrinks, because its speed depends on the machine.
    """
    left = env.unfinished_work()
    while not wait_until(lambda: not env.unfinished_work(), seconds, pause=1):
        before, left = left, env.unfinished_work()
        if len(left) >= len(before):
            return left
    return []


def _as_json(value: range | set[str]) -> list[object]:
    return [value.start, value.stop, value.step] if isinstance(value, range) else [*sorted(value)]


def _crashes(env: Environment) -> list[str]:
    operators = (operator for replica in env.replicas for operator in replica.processes)
    crashed = (operator for operator in operators if (operator.process.poll() or 0) > 0)
    return [f"an operator exited by itself: {operator.log}" for operator in crashed]


class _FaultInjector:
    """Injects one major fault at a time, and meanwhile one minor fault at a time from a second thread."""

    def __init__(self, env: Environment, plan: Plan) -> None:
        self._env, self._plan = env, plan
        self._over = threading.Event()
        self.hits = Counter[str]()

    def run(self) -> None:
        with ThreadPoolExecutor() as pool:
            minor = pool.submit(self._minor)
            try:
                self._major()
            finally:
                self._over.set()
            minor.result()

    def _major(self) -> None:
        end = time.monotonic() + self._plan.seconds
        for fault, rng in _shuffled(self._plan.major, f"{self._plan.seed}/major"):
            if self.hits.total() >= self._plan.faults or time.monotonic() > end:
                return
            self._env.leader()
            time.sleep(rng.uniform(0, 2))
            self._inject(fault, FaultContext(self._env, self._env.leader(), rng))

    def _minor(self) -> None:
        for fault, rng in _shuffled(self._plan.minor, f"{self._plan.seed}/minor"):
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
