"""Builds the event that `after` triggers get when a run has finished."""

from contextlib import suppress

from rota.model.flow import CycleRecord
from rota.model.outputs import shown
from rota.model.run import Run
from rota.policy.flows import Effort, Graph
from rota.policy.flows.built_ins import built_ins_of_cycle
from rota.policy.flows.cycle_runs import cycle_of
from rota.policy.flows.task_values import TaskValues
from rota.policy.flows.templates import TemplateError, is_plain
from rota.policy.runs.scheduled_date import scheduled_date
from rota.policy.triggers.events import Event, usable
from rota.resources.flow import JobFlowSpec
from rota.resources.runnable import RunnableSpec
from rota.resources.values import format_instant


def event_from_run(run: Run, spec: RunnableSpec | None) -> Event:
    """`spec` is the one that the run had, which gives the defaults of its parameters and its time zone."""
    body = {
        "name": run.name,
        "phase": run.phase.value,
        "reason": run.reason and run.reason.value,
        "scheduledTime": format_instant(run.scheduled_time),
        "scheduledDate": scheduled_date(run, spec).isoformat(),
        "group": run.group_name,
        "parameters": _defaults(run, spec) | run.request.parameters,
        "outputs": shown(run.outputs),
    }
    # A cycle that is repaired finishes again, with a higher attempt.
    return Event(usable(body), default_key=f"{run.key}/{run.attempt}" if run.is_cycle else run.key)


def _defaults(run: Run, spec: RunnableSpec | None) -> dict[str, str | int]:
    declared = spec.parameters if spec else ()
    defaults = {parameter.name: parameter.default for parameter in declared if parameter.default is not None}
    if not isinstance(spec, JobFlowSpec):
        return defaults
    templates = [
        name
        for name, text in defaults.items()
        if isinstance(text, str) and not is_plain(text, spec.directories)
    ]
    plain = {name: value for name, value in defaults.items() if name not in templates}
    return plain | _expanded(run, spec, templates) if templates else plain


def _expanded(run: Run, spec: JobFlowSpec, names: list[str]) -> dict[str, str]:
    """Expand these defaults of a flow. One that needs a task's values or the ConfigMap has no value for the cycle."""
    cycle = cycle_of(run, CycleRecord(key=run.key, job_id=run.job_id, number=run.request.cycle), spec)
    values = TaskValues(
        Graph(spec),
        spec.tasks[0].model_copy(update={"parameters": {}, "for_each": None}),
        inherited=lambda name: None,
        cycle_parameters=cycle.parameters.get,
        config=lambda name: None,
        built_in=built_ins_of_cycle(cycle),
        effort=Effort(),
    )
    expanded = {}
    for name in names:
        with suppress(TemplateError):
            expanded[name] = values.text(name) or ""
    return expanded
