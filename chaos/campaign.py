"""Runs the workload under two streams of faults, lets it come to rest, and has the evidence judged."""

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
from chaos.evidence import Evidence
from chaos.faults import Fault, Scene
from chaos.losses import take_dump
from chaos.namespace import wait_until
from chaos.operators import SOURCE
from chaos.records import read_history
from chaos.stage import NoLeaderError, Stage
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
    """The faults end after this long, even if there were fewer."""
    rest_seconds: float = 300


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
    """Leaves the replicas' logs, the journal of faults and the evidence in the directory."""
    with ExitStack() as stack:
        extra_node = stack.enter_context(box.extra_node()) if plan.real_pods else None
        stage = Stage(stack, box, directory, plan.source, plan.seed)
        stage.leader()
        stage.extra_node = extra_node
        placement = extra_node.placement if extra_node else None
        stage.workload.start(schedules=plan.schedules, real_pods=plan.real_pods, failing_node=placement)
        wait_until(lambda: stage.witness.pods, 60)
        take_dump(stage)
        storm, evidence = _Storm(stage, plan), stage.evidence
        try:
            storm.blow()
            stage.leader()
        except NoLeaderError as error:
            evidence.unrest.append(str(error))
        stage.workload.finish()
        evidence.unrest += _lasting_unrest(stage, plan.rest_seconds)
        evidence.unrest += _crashes(stage)
        evidence.pods, evidence.history = stage.witness.pods, read_history(stage.database)
        terms = {replica.name: replica.terms_led for replica in stage.replicas}
    (directory / "evidence.json").write_text(json.dumps(asdict(evidence), default=_as_json))
    return Outcome(storm.hits, evidence, check(evidence), terms)


def _lasting_unrest(stage: Stage, seconds: float) -> list[str]:
    """A backlog that still shrinks gets more time: how fast it does is up to the machine."""
    left = stage.unrest()
    while not wait_until(lambda: not stage.unrest(), seconds, pause=1):
        before, left = left, stage.unrest()
        if len(left) >= len(before):
            return left
    return []


def _as_json(value: range | set[str]) -> list[object]:
    return [value.start, value.stop, value.step] if isinstance(value, range) else [*sorted(value)]


def _crashes(stage: Stage) -> list[str]:
    lives = (life for replica in stage.replicas for life in replica.lives)
    return [f"an operator exited by itself: {life.log}" for life in lives if (life.process.poll() or 0) > 0]


class _Storm:
    def __init__(self, stage: Stage, plan: Plan) -> None:
        self._stage, self._plan = stage, plan
        self._over = threading.Event()
        self.hits = Counter[str]()

    def blow(self) -> None:
        with ThreadPoolExecutor() as pool:
            minor = pool.submit(self._minor)
            try:
                self._major()
            finally:
                self._over.set()
            minor.result()

    def _major(self) -> None:
        end = time.monotonic() + self._plan.seconds
        for fault, chance in _dealt(self._plan.major, f"{self._plan.seed}/major"):
            if self.hits.total() >= self._plan.faults or time.monotonic() > end:
                return
            self._stage.leader()
            time.sleep(chance.uniform(0, 2))
            self._inflict(fault, Scene(self._stage, self._stage.leader(), chance))

    def _minor(self) -> None:
        for fault, chance in _dealt(self._plan.minor, f"{self._plan.seed}/minor"):
            time.sleep(chance.uniform(0, 0.5))
            while not self._over.is_set() and (leader := self._stage.current_leader()) is None:
                time.sleep(0.1)
            if self._over.is_set() or leader is None:
                return
            self._inflict(fault, Scene(self._stage, leader, chance))

    def _inflict(self, fault: Fault, scene: Scene) -> None:
        entry = {"time": time.time(), "version": self._stage.witness.version, "leader": scene.leader.name}
        self.hits[fault.name] += (hit := fault.inflict(scene))
        with (self._stage.directory / "faults.jsonl").open("a") as journal:
            print(json.dumps({"fault": fault.name, "hit": hit, **entry}), file=journal)


def _dealt(faults: Sequence[Fault], seed: str) -> Iterator[tuple[Fault, Random]]:
    """Like cards, so that every kind comes up. Each has its own chance, so that timing cannot shift the deal."""
    dealer, deck = Random(seed), [fault for fault in faults for _ in range(fault.weight)]
    while deck:
        yield from ((fault, Random(dealer.random())) for fault in dealer.sample(deck, len(deck)))
