"""The order of a flow's tasks.

Sets of tasks are bit masks, so a step costs the same however many edges the flow has.
"""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec, Task

_LONGEST_PATH_SHOWN = 20


class Graph:
    """A flow's tasks and the dependencies between them.

    A graph never changes, and building it costs more than a step, so keep it while its cycle is open.
    Building it raises SpecError for a duplicate task, an unknown task or a loop.
    """

    def __init__(self, spec: JobFlowSpec) -> None:
        self.spec = spec
        self.position = _positions(spec)
        self.tasks = {task.name: task for task in spec.tasks}
        checks = (task.check.job_name for task in spec.tasks if task.check)
        self.jobs = frozenset((*checks, *(task.job_name for task in spec.tasks)))
        self.bit = {name: 1 << position for name, position in self.position.items()}
        self.everything = (1 << len(spec.tasks)) - 1
        self.defaults = {
            parameter.name: parameter.default
            for parameter in spec.parameters
            if parameter.default is not None
        }
        parents = self._parents()
        self.in_order = tuple(self.tasks[name] for name in self._topological_order(parents))
        # For each task, a bit mask of all tasks that come before it, directly or not.
        self.before: dict[str, int] = {}
        # For each task, a bit mask of the tasks that come directly before it.
        self.nearest: dict[str, int] = {}
        for task in self.in_order:
            self._record_predecessors(task.name, parents[task.name])

    def mask(self, names: Iterable[str]) -> int:
        mask = 0
        for name in names:
            mask |= self.bit[name]
        return mask

    def names(self, mask: int) -> Iterator[str]:
        while mask:
            lowest = mask & -mask
            yield self.spec.tasks[lowest.bit_length() - 1].name
            mask ^= lowest

    def after(self, names: Iterable[str]) -> list[Task]:
        """Return all tasks that come after any of these, directly or not, in dependency order."""
        mask = self.mask(names)
        return [task for task in self.in_order if self.before[task.name] & mask]

    def check_start(self, start_at: Iterable[str]) -> None:
        """Raise SpecError if `startAt` names a task that the flow does not have."""
        for index, name in enumerate(start_at):
            if name not in self.tasks:
                raise SpecError(f"startAt[{index}]", f'the flow has no task "{name}"')

    def _parents(self) -> dict[str, list[str]]:
        parents: dict[str, list[str]] = {name: [] for name in self.tasks}
        for position, task in enumerate(self.spec.tasks):
            for index, name in enumerate(task.next):
                if name not in parents:
                    cause = f'{task.name} -> {name}: the flow has no task "{name}"'
                    raise SpecError(f"tasks[{position}].next[{index}]", cause)
                parents[name].append(task.name)
        return parents

    def _topological_order(self, parents: dict[str, list[str]]) -> list[str]:
        try:
            return list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            loop: list[str] = error.args[1]
        field = f"tasks[{self.position[loop[-2]]}].next"
        if len(loop) > _LONGEST_PATH_SHOWN:
            half = _LONGEST_PATH_SHOWN // 2
            loop = [*loop[:half], "...", *loop[-half:]]
        raise SpecError(field, f"the tasks form a loop: {' -> '.join(loop)}")

    def _record_predecessors(self, name: str, parents: list[str]) -> None:
        indirect = 0
        for parent in parents:
            indirect |= self.before[parent]
        direct = self.mask(parents)
        self.before[name] = direct | indirect
        # An edge that a longer path already implies does not count as a branch of its own.
        self.nearest[name] = direct & ~indirect


def _positions(spec: JobFlowSpec) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, task in enumerate(spec.tasks):
        if (first := positions.setdefault(task.name, position)) != position:
            raise SpecError(f"tasks[{position}].name", f'"{task.name}" is also the name of tasks[{first}]')
    return positions
