"""Judges a trigger against the Job or JobFlow that it starts."""

from rota.policy.jobs.declared import declared_parameters
from rota.resources.errors import SpecError
from rota.resources.runnable import RunnableSpec
from rota.resources.trigger import JobTriggerSpec


def check_parameter_names(spec: JobTriggerSpec, target: RunnableSpec) -> None:
    """Raise SpecError if every event would be refused for its parameters."""
    declared = declared_parameters(target)
    if unknown := spec.parameters.keys() - {parameter.name for parameter in declared}:
        raise SpecError(f"parameters.{min(unknown)}", f"is not declared by {' '.join(spec.target)}")
    for parameter in declared:
        if parameter.required and parameter.default is None and parameter.name not in spec.parameters:
            raise SpecError(f"parameters.{parameter.name}", "is required")
