"""Finds the values that a task inherits from the tasks before it.

If several tasks along one branch pass on the same name, the nearest one wins.
"""

from collections import defaultdict
from collections.abc import Mapping

from rota.model.cycle import Revision
from rota.policy.flows.effort import Effort
from rota.policy.flows.graph import Graph
from rota.policy.flows.templates import TemplateError

_LONGEST_VALUE_SHOWN = 60
_TASKS_PER_UNIT = 5

# The values of one name, each with the task that it came from. Two are enough to report a conflict.
_SourceByValue = dict[str, str]


class InheritedValues:
    """Looks up inherited values. Ask about a task only once all before it have ended."""

    def __init__(self, graph: Graph, latest: Mapping[str, Revision], effort: Effort) -> None:
        self._graph, self._latest, self._effort = graph, latest, effort
        self._answers: dict[tuple[int, str], _SourceByValue] = {}
        # By name: a bit mask of the tasks that may set it.
        self._sources: dict[str, int] = defaultdict(int)
        for task in graph.in_order:
            revision = latest.get(task.name)
            for name in (*task.propagate, *revision.outputs) if revision else task.propagate:
                self._sources[name] |= graph.bit[task.name]

    def value(self, task: str, name: str) -> str | None:
        """Return the value that the task inherits, if any. Raises TemplateError if two branches disagree."""
        if not self._sources.get(name, 0) & self._graph.before[task]:
            return None
        if (key := (self._graph.nearest[task], name)) not in self._answers:
            self._answers[key] = self._received(task, name)
        candidates = self._answers[key]
        if len(candidates) > 1:
            both = " and ".join(f'"{_shorten(value)}" from {source}' for value, source in candidates.items())
            raise TemplateError(f"{name} is handed on with different values: {both}")
        return next(iter(candidates), None)

    def _received(self, task: str, name: str) -> _SourceByValue:
        """Go back along every branch to the nearest task that passes on the name. Each task is visited once."""
        graph, found = self._graph, _SourceByValue()
        sources = self._sources[name] & graph.before[task]
        # The branches matter only if there are several sources.
        frontier = seen = sources if sources.bit_count() == 1 else graph.nearest[task]
        while frontier and len(found) < 2:
            bit = frontier & -frontier
            frontier ^= bit
            earlier = graph.spec.tasks[bit.bit_length() - 1].name
            if bit & sources and (own := self._own_value(earlier, name)) is not None:
                found.setdefault(own, earlier)
            elif sources & graph.before[earlier]:
                frontier |= graph.nearest[earlier] & ~seen
                seen |= frontier
        self._effort.spent += seen.bit_count() // _TASKS_PER_UNIT
        return found

    def _own_value(self, task: str, name: str) -> str | None:
        revision = self._latest[task]
        if name in revision.outputs:
            return str(revision.outputs[name])
        value = revision.propagated.get(name) if revision.propagated else None
        if isinstance(value, tuple):
            return revision.node.join(value) if revision.node else None
        return value


def _shorten(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE_SHOWN else f"{value[:_LONGEST_VALUE_SHOWN]}..."
