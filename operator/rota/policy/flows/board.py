"""A working copy of a cycle's tasks, which records what a step changes."""

from dataclasses import replace
from datetime import datetime

from rota.model.cycle import CycleState, Revision, RevisionStage, TaskStart
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.policy.flows.graph import Graph


class Board:
    def __init__(self, graph: Graph, state: CycleState, now: datetime) -> None:
        self.graph = graph
        self.state = state
        self.cycle = state.cycle
        self.now = now
        self.latest: dict[str, Revision] = {}
        # Revisions that a later one has replaced while their run goes on. The task waits for that run's
        # end, so there is at most one for each.
        self.outgoing: dict[str, Revision] = {}
        self.unsatisfied = graph.everything
        self.written: dict[tuple[str, int], Revision] = {}
        self.launches: list[TaskStart] = []
        self.stops: dict[str, StopLevel] = {}
        for revision in sorted(state.revisions, key=lambda one: one.number):
            self._place(revision)

    @property
    def stopping(self) -> bool:
        return self.cycle.stop >= StopLevel.GRACEFUL and not self.cycle.phase.finished

    @property
    def lacks_config(self) -> bool:
        return self.graph.spec.config_map_name is not None and self.state.config is None

    def current(self, task: str) -> Revision:
        return self.latest.get(task) or Revision(task=task, number=1)

    def in_flight(self) -> list[Revision]:
        begun = (RevisionStage.CHECKING, RevisionStage.RUNNING)
        return [*self.outgoing.values(), *(one for one in self.latest.values() if one.stage in begun)]

    def ahead_of(self, task: str) -> int:
        """The tasks before it that it still waits for."""
        return self.graph.before[task] & self.unsatisfied

    def is_due(self, task: str) -> bool:
        """Whether it has not begun, and no other task or earlier run is in its way."""
        if self.ahead_of(task) or task in self.outgoing:
            return False
        return task not in self.latest or self.latest[task].stage is RevisionStage.PENDING

    def write(self, revision: Revision) -> None:
        self.written[revision.task, revision.number] = revision
        self._place(revision)

    def end(self, revision: Revision, result: Phase, reason: Reason | None, message: str = "") -> None:
        task = self.graph.tasks[revision.task]
        counts_as = {Phase.FAILED: task.on_failed, Phase.WARNING: task.on_warning}
        ended = replace(
            revision, stage=RevisionStage.ENDED, reason=reason, message=message, finish_time=self.now
        )
        self.write(replace(ended, result=result, phase=Phase(counts_as.get(result, result))))

    def halt(self, revision: Revision, level: StopLevel) -> None:
        """Stops its run, and ends it at once if it has none."""
        if revision.live_run is None:
            self.end(revision, Phase.STOPPED, Reason.CANCELLED)
        elif level > revision.stop:
            self.stops[revision.live_run] = level
            self.write(replace(revision, stop=level))

    def _place(self, revision: Revision) -> None:
        task = revision.task
        known = self.latest.get(task)
        if known is None or known.number <= revision.number:
            self.latest[task] = revision
            if known and known.number < revision.number and known.live_run:
                self.outgoing[task] = known
        elif revision.live_run:
            self.outgoing[task] = revision
        else:
            self.outgoing.pop(task, None)
        if self.latest[task].satisfied and task not in self.outgoing:
            self.unsatisfied &= ~self.graph.bit[task]
        else:
            self.unsatisfied |= self.graph.bit[task]
