"""Flattens Argo's nested `steps` and `dag` templates into one list of tasks that each run a pod."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter

from rota.importers.argo.conditions import translate_condition
from rota.importers.argo.fields import Fields
from rota.importers.argo.loops import ITEM, fixed_items, item_scope, read_loop
from rota.importers.argo.values import PhaseOf, Reference, Scope, Value, read_value
from rota.importers.conversion import Json
from rota.importers.names import task_name, variable_name
from rota.resources.errors import SpecError
from rota.resources.task import MAX_TASKS

Templates = Callable[[str | None, str, str], tuple[str | None, Fields]]
"""Finds a template by the name of its WorkflowTemplate, its own name, and the path of the field that asks."""

_WITHOUT_EQUIVALENT = ("resource", "http", "data", "plugin", "containerSet", "suspend", "daemon")
_PLAIN_DEPENDENCY = re.compile(r"[\s(]*([-\w]+)(?:\.Succeeded)?[\s)]*", re.ASCII)
_MAX_DEPTH = 20


@dataclass
class PodTask:
    name: str
    template: Fields
    scope: Scope
    after: set[str]
    conditions: tuple[str, ...]
    may_fail: bool
    for_each: Json | None
    outputs: dict[str, str | None] = field(default_factory=dict)
    """The outputs that later tasks use, by Rota's name for them: the path of a file, or None for what it prints."""


@dataclass(frozen=True)
class _Call:
    """How a template is called, including what it takes over from the steps that it is nested in."""

    name: str = ""
    owner: str | None = None
    """The WorkflowTemplate in which template names are looked up. None for the workflow itself."""
    after: frozenset[str] = frozenset()
    conditions: tuple[str, ...] = ()
    may_fail: bool = False
    for_each: Json | None = None
    depth: int = 0


@dataclass(frozen=True)
class _Result:
    last_tasks: frozenset[str]
    """The tasks for which the next step waits."""
    variables: Scope
    """Looks up `status`, `outputs.result` and `outputs.parameters.NAME`."""


class Flattener:
    def __init__(self, templates: Templates, global_scope: Scope) -> None:
        self._templates, self._global_scope = templates, global_scope
        self.tasks: dict[str, PodTask] = {}
        self._calls = 0

    def add(self, entrypoint: str, arguments: Mapping[str, Value], path: str) -> list[PodTask]:
        """Adds the tasks of a top-level template, and returns them."""
        known = len(self.tasks)
        owner, template = self._templates(None, entrypoint, path)
        name = entrypoint if "container" in template or "script" in template else ""
        self._call(template, arguments, _Call(name=name, owner=owner))
        return list(self.tasks.values())[known:]

    def _call(self, template: Fields, arguments: Mapping[str, Value], call: _Call) -> _Result:
        self._calls += 1
        if call.depth > _MAX_DEPTH:
            raise SpecError(template.path, "calls itself or is nested too deeply; a flow has no recursion")
        if len(self.tasks) >= MAX_TASKS or self._calls > 10 * MAX_TASKS:
            raise SpecError(template.path, f"makes more than {MAX_TASKS} tasks")
        if kind := next(
            (kind for kind in _WITHOUT_EQUIVALENT if template.get(kind, object) not in (None, False)), None
        ):
            raise template.error(kind, "has no equivalent in Rota")
        scope = self._scope_of(template, arguments)
        if "container" in template or "script" in template:
            return self._add_pod(template, scope, call)
        if call.for_each:
            raise SpecError(
                template.path, "has several steps, but forEach repeats only one pod for a computed list"
            )
        if "steps" in template:
            return self._add_steps(template, scope, call)
        if "dag" in template:
            return self._add_dag(template, scope, call)
        raise SpecError(template.path, "needs one of container, script, steps and dag")

    def _scope_of(self, template: Fields, arguments: Mapping[str, Value]) -> Scope:
        inputs: dict[str, Value] = {}
        for parameter in template.part("inputs").parts("parameters"):
            name, value, default = (
                parameter.required("name"),
                parameter.text("value"),
                parameter.text("default"),
            )
            if name in arguments:
                inputs[f"inputs.parameters.{name}"] = arguments[name]
            elif (written := default if value is None else value) is not None:
                inputs[f"inputs.parameters.{name}"] = read_value(written, self._global_scope, parameter.path)
            else:
                raise SpecError(parameter.path, "is given no value that Rota can keep")
        return lambda name: inputs[name] if name in inputs else self._global_scope(name)

    def _add_pod(self, template: Fields, scope: Scope, call: _Call) -> _Result:
        name = base = task_name(call.name)
        number = 1
        while name in self.tasks:
            name = f"{base[:55]}-{(number := number + 1)}"
        task = PodTask(name, template, scope, set(call.after), call.conditions, call.may_fail, call.for_each)
        self.tasks[name] = task
        return _Result(frozenset({name}), partial(self._variable_of, task))

    def _variable_of(self, task: PodTask, variable: str) -> Value | None:
        if variable == "status":
            return (PhaseOf(task.name),)
        path, output = None, variable.removeprefix("outputs.parameters.")
        if variable != "outputs.result":
            if (declared := _output_parameter(task.template, variable)) is None:
                return None
            if (fixed := declared.text("value")) is not None:
                return read_value(fixed, task.scope, declared.path)
            path = declared.part("valueFrom").required("path")
        # In Rota all outputs share one set of names. The task's position keeps similar names apart.
        name = variable_name(f"{task.name[:50]}_{output.removeprefix('outputs.')[:50]}")
        if any(name in other.outputs for other in self.tasks.values() if other is not task):
            name = f"{name}_{list(self.tasks).index(task.name)}"
        task.outputs[name] = path
        return (Reference(name),)

    def _add_steps(self, template: Fields, scope: Scope, call: _Call) -> _Result:
        results: dict[str, _Result] = {}
        inner, after = _with_results(scope, "steps", results), call.after
        for group in filter(None, template.groups("steps")):
            added = {
                step.required("name"): self._add_step(step, inner, replace(call, after=after))
                for step in group
            }
            results |= added
            after = frozenset[str]().union(*(result.last_tasks for result in added.values()))
        return _Result(after, partial(_output_of_nested, template, inner))

    def _add_dag(self, template: Fields, scope: Scope, call: _Call) -> _Result:
        steps = {step.required("name"): step for step in template.part("dag").parts("tasks")}
        needs = {name: _dependencies(step, steps) for name, step in steps.items()}
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise template.error("dag", f"has a loop: {' -> '.join(error.args[1])}") from None
        results: dict[str, _Result] = {}
        inner = _with_results(scope, "tasks", results)
        for name in order:
            after = (
                frozenset[str]().union(*(results[needed].last_tasks for needed in needs[name])) or call.after
            )
            results[name] = self._add_step(steps[name], inner, replace(call, after=after))
        needed = {name for names in needs.values() for name in names}
        last = frozenset[str]().union(
            *(result.last_tasks for name, result in results.items() if name not in needed)
        )
        return _Result(last or call.after, partial(_output_of_nested, template, inner))

    def _add_step(self, step: Fields, scope: Scope, outer: _Call) -> _Result:
        name = "-".join(filter(None, (outer.name, step.required("name"))))
        owner, template = self._template_of(step, outer.owner)
        may_fail = outer.may_fail or bool(step.part("continueOn").get("failed", bool))
        call = replace(outer, name=name, owner=owner, may_fail=may_fail, depth=outer.depth + 1)
        if (loop := read_loop(step, scope)) is None:
            return self._call_from(step, template, scope, call)
        if (items := fixed_items(loop, step, template)) is None:
            item = item_scope((Reference(ITEM),), scope)
            return self._call_from(step, template, item, replace(call, for_each={"items": loop, "as": ITEM}))
        results = [
            self._call_from(step, template, item_scope(item, scope), replace(call, name=f"{name}-{index}"))
            for index, item in enumerate(items)
        ]
        last = frozenset[str]().union(*(result.last_tasks for result in results))
        return _Result(last or call.after, lambda _: None)

    def _call_from(self, step: Fields, template: Fields, scope: Scope, call: _Call) -> _Result:
        arguments = {
            argument.required("name"): read_value(value, scope, argument.path)
            for argument in step.part("arguments").parts("parameters")
            if (value := argument.text("value")) is not None
        }
        if not (when := step.text("when")):
            return self._call(template, arguments, call)
        if call.for_each and re.search(r"\{\{\s*item\b", when):
            raise step.error("when", "uses {{item}}, but a condition applies to all items of a computed list")
        condition = translate_condition(when, scope, f"{step.path}.when")
        result = self._call(template, arguments, replace(call, conditions=(*call.conditions, condition)))
        # Argo goes on after a skipped step. Rota does so if some other task directly before has run.
        return replace(result, last_tasks=result.last_tasks | call.after)

    def _template_of(self, step: Fields, owner: str | None) -> tuple[str | None, Fields]:
        if "inline" in step:
            return owner, step.part("inline")
        if "templateRef" in step:
            reference = step.part("templateRef")
            reference.get("clusterScope", bool)
            return self._templates(reference.required("name"), reference.required("template"), reference.path)
        return self._templates(owner, step.required("template"), f"{step.path}.template")


def _with_results(scope: Scope, prefix: str, results: Mapping[str, _Result]) -> Scope:
    def look_up(variable: str) -> Value | None:
        kind, name, rest = (*variable.split(".", 2), "", "")[:3]
        return results[name].variables(rest) if kind == prefix and name in results else scope(variable)

    return look_up


def _output_parameter(template: Fields, variable: str) -> Fields | None:
    declared = template.part("outputs").parts("parameters")
    return next(
        (output for output in declared if f"outputs.parameters.{output.required('name')}" == variable), None
    )


def _output_of_nested(template: Fields, scope: Scope, variable: str) -> Value | None:
    if (declared := _output_parameter(template, variable)) is None:
        return None
    return read_value(
        declared.text("value") or declared.part("valueFrom").required("parameter"), scope, declared.path
    )


def _dependencies(step: Fields, steps: Mapping[str, Fields]) -> Sequence[str]:
    names = list(map(str, step.get("dependencies", list) or ()))
    for term in depends.split("&&") if (depends := step.text("depends")) else ():
        if not (plain := _PLAIN_DEPENDENCY.fullmatch(term)):
            raise step.error(
                "depends", "may only join successes with &&; for a task after a failure, use finally and when"
            )
        names.append(plain[1])
    if unknown := [name for name in names if name not in steps]:
        raise SpecError(step.path, f'depends on "{unknown[0]}", which is not in the dag')
    return names
