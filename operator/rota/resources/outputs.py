"""The outputs that a Job or an inline template declares, and the type of an output in a status or an action."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, WithJsonSchema

from rota.resources.base import Model
from rota.resources.values import MAX_PARAMETERS, VariableName, refuse_repeats

SHARD_SUFFIX = "_BY_SHARD"
"""What follows an output's name in the name of the array that has the values of all shards."""

JsonValue = Annotated[Any, WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True, "nullable": True})]


class DeclaredOutput(Model):
    name: VariableName
    """The output's name."""
    type: Literal["String", "Integer", "Number", "Boolean", "Date", "Json"] = "String"
    """The type that its JSON value must have. A Date is a string such as "2027-01-04", and Json allows any value."""


def _without_repeats(outputs: tuple[DeclaredOutput, ...]) -> tuple[DeclaredOutput, ...]:
    refuse_repeats("", (output.name for output in outputs))
    return outputs


DeclaredOutputs = Annotated[
    tuple[DeclaredOutput, ...], Field(max_length=MAX_PARAMETERS), AfterValidator(_without_repeats)
]
