"""A working copy of a cycle's tasks, which records the changes that one step makes."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from rota.model.arrays import digest_of
from rota.model.cycle import LOST, CycleState, Revision, RevisionStage, TaskStart
from rota.model.items import ItemResult
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.flows.effort import Effort
from rota.policy.flows.graph import Graph
from rota.policy.flows.naming import job_of, live_runs

_BEGUN = (RevisionStage.CHECKING, RevisionStage.WAITING, RevisionStage.RUNNING)


class ValueNotLoadedError(Exception):
    """The step has asked for a large value. The task that needs it goes on once that has been read."""


class WorkingCycle:
    """The current revision of each task in a cycle, and the changes that this step has made so far."""

    def __init__(self, graph: Graph, state: CycleState, now: datetime) -> None:
        self.graph = graph
        self.state = state
        self.cycle = state.cycle
        self.now = now
        self.effort = Effort()
        self.latest: dict[str, Revision] = {}
        # Revisions that a later one has replaced while their run is still in progress. The task waits for
        # that run to end, so each task has at most one.
        self.superseded: dict[str, Revision] = {}
        # A bit mask of the tasks that still block the tasks after them.
        self.unsatisfied = graph.everything
        self.changed: dict[tuple[str, int], Revision] = {}
        self.starts: list[TaskStart] = []
        self.stops: dict[str, StopLevel] = {}
        self.large_values: dict[str, str] = {}
        self.restarted_lists: list[str] = []
        self.item_results: list[ItemResult] = []
        self.wanted_values: set[str] = set()
        self.wanted_item_outputs: set[str] = set()
        self.wanted_volumes: dict[str, str | None] = {}
        # Whether this step has left something to do that the next one can do at once.
        self.needs_next_step = False
        for revision in sorted(state.revisions, key=lambda revision: revision.number):
            self._index(revision)

    @property
    def stopping(self) -> bool:
        return self.cycle.stop >= StopLevel.GRACEFUL and not self.cycle.phase.finished

    @property
    def lacks_config(self) -> bool:
        return self.graph.spec.config_map_name is not None and self.state.config is None

    def current(self, task: str) -> Revision:
        """Return the task's latest revision, or a pending first revision if nothing has happened to it."""
        return self.latest.get(task) or Revision(task=task, number=1)

    def in_flight(self) -> list[Revision]:
        """Return the revisions that have begun a check, a wait or a run, and have not ended."""
        return [
            *self.superseded.values(),
            *(revision for revision in self.latest.values() if revision.stage in _BEGUN),
        ]

    def unfinished_before(self, task: str) -> int:
        """Return a bit mask of the earlier tasks that this task still waits for."""
        before = self.graph.before[task] & self.unsatisfied
        # A finally task does not need the main tasks to succeed. `finally_tasks` decides when its turn comes.
        return before & self.graph.final if self.graph.is_final(task) else before

    def is_next(self, task: str) -> bool:
        """Whether the task has not begun, and waits neither for another task nor for its own earlier run."""
        if self.unfinished_before(task) or task in self.superseded:
            return False
        return task not in self.latest or self.latest[task].stage is RevisionStage.PENDING

    def declared_outputs(self, task: str) -> Mapping[str, str]:
        """Return the type of each output that the task's Job or template declares, by name."""
        return self.state.job_outputs.get(job_of(self.cycle.flow, self.graph.tasks[task]), {})

    def large_value(self, digest: str) -> str | None:
        """Return a stored value, or None if it was lost. Raises ValueNotLoadedError if it must be read first."""
        if digest == LOST or digest in self.large_values:
            return self.large_values.get(digest)
        try:
            return self.state.large_values[digest]
        except KeyError:
            self.wanted_values.add(digest)
            raise ValueNotLoadedError from None

    def store_large_value(self, text: str) -> str:
        """Have the value stored with the cycle, and return its digest."""
        self.large_values[digest := digest_of(text)] = text
        return digest

    def write(self, revision: Revision) -> None:
        self.changed[revision.task, revision.number] = revision
        self._index(revision)

    def end(self, revision: Revision, result: Phase, reason: Reason | None, message: str = "") -> None:
        """End the revision with this result, applying the task's `onFailed` and `onWarning`."""
        task = self.graph.tasks[revision.task]
        counts_as = {Phase.FAILED: task.on_failed, Phase.WARNING: task.on_warning}
        ended = replace(
            revision,
            stage=RevisionStage.ENDED,
            reason=reason,
            message=storable(message),
            finish_time=self.now,
        )
        self.write(replace(ended, result=result, phase=Phase(counts_as.get(result, result))))

    def stop(self, revision: Revision, level: StopLevel) -> None:
        """Stop the revision's runs. If it has none in progress, end the revision at once."""
        if not revision.has_live_runs:
            self.end(revision, Phase.STOPPED, Reason.CANCELLED)
        elif level > revision.stop:
            self.stops |= dict.fromkeys(live_runs(self.cycle, revision), level)
            self.write(replace(revision, stop=level))

    def _index(self, revision: Revision) -> None:
        """Bring `latest`, `superseded` and `unsatisfied` up to date with a new or changed revision."""
        task = revision.task
        previous = self.latest.get(task)
        if previous is None or previous.number <= revision.number:
            self.latest[task] = revision
            if previous and previous.number < revision.number and previous.has_live_runs:
                self.superseded[task] = previous
        elif revision.has_live_runs:
            self.superseded[task] = revision
        else:
            self.superseded.pop(task, None)
        if self.latest[task].satisfied and task not in self.superseded:
            self.unsatisfied &= ~self.graph.bit[task]
        else:
            self.unsatisfied |= self.graph.bit[task]
