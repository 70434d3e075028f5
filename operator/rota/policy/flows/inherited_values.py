"""Finds the values that a task inherits from the tasks before it.

If several tasks along one branch pass on the same name, the nearest one wins.
"""

from collections import defaultdict
from collections.abc import Mapping

from rota.model.cycle import Revision
from rota.policy.flows.graph import Graph
from rota.policy.flows.templates import TemplateError

_LONGEST_VALUE_SHOWN = 60

# The values of one name, each with the task that it came from. Two are enough to report a conflict.
_SourceByValue = dict[str, str]


class InheritedValues:
    """Looks up inherited values.

    It caches its answers, so ask about a task only once all before it have ended.
    """

    def __init__(self, graph: Graph, latest: Mapping[str, Revision]) -> None:
        self._graph = graph
        self._latest = latest
        # By name and then by task: what that task passes on, whether it is its own value or inherited.
        self._passed_on: dict[str, dict[str, _SourceByValue]] = defaultdict(dict)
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
        self._resolve(self._graph.nearest[task], name)
        candidates = self._received(task, name)
        if len(candidates) > 1:
            both = " and ".join(f'"{_shorten(value)}" from {source}' for value, source in candidates.items())
            raise TemplateError(f"{name} is handed on with different values: {both}")
        return next(iter(candidates), None)

    def _resolve(self, tasks: tuple[str, ...], name: str) -> None:
        """Fill the cache with what these tasks pass on under this name.

        It uses no recursion, because a chain of tasks may be longer than Python's stack is deep.
        """
        passed_on = self._passed_on[name]
        stack = list(tasks)
        while stack:
            task = stack.pop()
            if task in passed_on:
                continue
            if (own := self._own_value(task, name)) is not None:
                passed_on[task] = {own: task}
            elif not self._sources[name] & self._graph.before[task]:
                passed_on[task] = {}
            elif missing := [parent for parent in self._graph.nearest[task] if parent not in passed_on]:
                stack += [task, *missing]
            else:
                passed_on[task] = self._received(task, name)

    def _received(self, task: str, name: str) -> _SourceByValue:
        merged: _SourceByValue = {}
        for parent in self._graph.nearest[task]:
            for value, source in self._passed_on[name][parent].items():
                merged.setdefault(value, source)
                if len(merged) == 2:
                    return merged
        return merged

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
