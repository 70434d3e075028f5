"""Checks the outputs of an attempt against those that its Job declares."""

from collections.abc import Callable, Collection, Sequence

from rota.model.arrays import to_json_text
from rota.model.attempt import Attempt
from rota.model.copying import replace
from rota.model.outputs import value_of
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.flows.wording import shortened
from rota.policy.jobs.parameters import parse_date
from rota.resources.outputs import DeclaredOutput

_TYPES: dict[str, tuple[str, Callable[[object], bool]]] = {
    "String": ("a String", lambda value: type(value) is str),
    "Integer": ("an Integer", lambda value: type(value) is int),
    "Number": ("a Number", lambda value: type(value) in (int, float)),
    "Boolean": ("a Boolean", lambda value: type(value) is bool),
    "Date": ('a Date such as "2027-01-04"', lambda value: isinstance(value, str) and bool(parse_date(value))),
    "Json": ("JSON", lambda value: True),
}


def with_checked_outputs(
    attempt: Attempt, declared: Sequence[DeclaredOutput], large_arrays: Collection[str]
) -> Attempt:
    """Fail a successful attempt that lacks a declared output. `large_arrays` names the outputs stored apart."""
    problems = list(filter(None, (_problem_with(output, attempt, large_arrays) for output in declared)))
    if not problems:
        return attempt
    message = storable(". ".join(filter(None, (*problems, attempt.message))))
    return replace(attempt, phase=Phase.FAILED, reason=Reason.INVALID_OUTPUTS, message=message)


def _problem_with(output: DeclaredOutput, attempt: Attempt, large_arrays: Collection[str]) -> str | None:
    expected, has_type = _TYPES[output.type]
    if output.name in large_arrays:
        return None if has_type([]) else f"The output {output.name} is an array, which is not {expected}"
    if output.name not in attempt.report.outputs:
        return f"The job did not give the declared output {output.name}"
    value = value_of(attempt.report.outputs[output.name])
    if has_type(value):
        return None
    return f"The output {output.name} is {shortened(to_json_text(value))}, which is not {expected}"
