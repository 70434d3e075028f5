"""The mistakes in a flow that can be known before it runs.

Outputs are not declared, so a task with others before it may be handed any name. An unknown name is
therefore certain only in a first task; elsewhere it fails the task when its turn comes.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from rota.model.cycle import AroundNode
from rota.model.reasons import Reason
from rota.policy.flows.built_ins import NODE, VARIABLES
from rota.policy.flows.graph import Graph
from rota.policy.flows.scope import Lookup, Scope
from rota.policy.flows.templates import TemplateError, is_plain
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec, Task
from rota.resources.runnable import Parameter

_BUILT_INS: dict[str, str | AroundNode] = {**dict.fromkeys(VARIABLES, ""), "Executor": NODE}


@dataclass(frozen=True)
class Unready:
    reason: Reason
    message: str


def check_flow(spec: JobFlowSpec) -> Graph:
    """Judges the spec alone, and raises SpecError for the first mistake."""
    graph = Graph(spec)
    _check_shared_values(graph)
    for task in spec.tasks:
        _check_values(graph, task, _anything if spec.config_map_name else _nothing)
    return graph


def check_references(
    graph: Graph, declared: Mapping[str, Sequence[Parameter]], config: Mapping[str, str] | None
) -> Unready | None:
    """Judges a valid flow against the Jobs and the ConfigMap that exist now."""
    spec = graph.spec
    for task in spec.tasks:
        for field, job in _jobs_of(graph, task):
            if job not in declared:
                return Unready(Reason.JOB_NOT_FOUND, f'{field}: task {task.name} needs the Job "{job}"')
    if spec.config_map_name and config is None:
        message = f'configMapName: there is no ConfigMap "{spec.config_map_name}"'
        return Unready(Reason.CONFIG_MAP_NOT_FOUND, message)
    try:
        for task in spec.tasks:
            scope = _check_values(graph, task, (config or {}).get)
            for field, job in _jobs_of(graph, task):
                with _blaming(field, task):
                    _check_supplied(scope, job, declared[job])
    except SpecError as error:
        return Unready(Reason.INVALID_PARAMETERS, str(error))
    return None


def plain_declarations(spec: JobFlowSpec) -> tuple[Parameter, ...]:
    """The flow's parameters, to be checked and resolved as a Job's are.

    A default such as "{ScheduledDate}" is left out: it is no Date until a task has expanded it.
    """
    return tuple(
        one.model_copy(update={"default": None, "required": False})
        if isinstance(one.default, str) and not is_plain(one.default, spec.directories)
        else one
        for one in spec.parameters
    )


def _jobs_of(graph: Graph, task: Task) -> Iterator[tuple[str, str]]:
    field = f"tasks[{graph.position[task.name]}]"
    yield f"{field}.jobName", task.job_name
    if task.check:
        yield f"{field}.check.jobName", task.check.job_name


def _check_shared_values(graph: Graph) -> None:
    """They may use any name that a task gives, but must be readable and not circular by themselves."""
    bare = graph.spec.tasks[0].model_copy(update={"parameters": {}})
    fresh = partial(Scope, graph, bare, handed=_nothing, given=_nothing, config=_anything, built_in={})
    for index, parameter in enumerate(graph.spec.parameters):
        with _blaming(f"parameters[{index}].default"):
            fresh().value(parameter.name)
    for name in graph.spec.directories:
        with _blaming(f"directories.{name}"):
            fresh().directory(name)


def _check_values(graph: Graph, task: Task, config: Lookup) -> Scope:
    given = {one.name: "" for one in graph.spec.parameters if one.default is None}
    handed = _anything if graph.before[task.name] else _nothing
    scope = Scope(graph, task, handed=handed, given=given.get, config=config, built_in=_BUILT_INS)
    field = f"tasks[{graph.position[task.name]}]"
    with _blaming(f"{field}.parameters", task):
        for name in task.parameters:
            scope.value(name)
    with _blaming(f"{field}.propagate", task):
        for name in task.propagate:
            scope.to_propagate(name)
    return scope


def _check_supplied(scope: Scope, job: str, declared: Sequence[Parameter]) -> None:
    values = scope.values_for(declared)
    for parameter in declared:
        if parameter.required and parameter.default is None and parameter.name not in values:
            raise TemplateError(f'the Job "{job}" requires {parameter.name}, which has no value')


@contextmanager
def _blaming(field: str, task: Task | None = None) -> Iterator[None]:
    try:
        yield
    except TemplateError as error:
        raise SpecError(field, f"task {task.name}: {error}" if task else str(error)) from None


def _anything(name: str) -> str:
    return ""


def _nothing(name: str) -> None:
    return None
