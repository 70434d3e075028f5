"""Gives the parameters against which the values for a Job or a JobFlow are checked."""

from rota.policy.flows import checkable_parameters
from rota.policy.jobs.parameters import with_shell_checks
from rota.resources.flow import JobFlowSpec
from rota.resources.job import JobSpec
from rota.resources.runnable import Parameter, RunnableSpec


def declared_parameters(spec: RunnableSpec) -> tuple[Parameter, ...]:
    if isinstance(spec, JobFlowSpec):
        return checkable_parameters(spec)
    return with_shell_checks(spec.parameters, spec) if isinstance(spec, JobSpec) else spec.parameters
