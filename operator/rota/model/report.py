"""What a job reports about its own work, over HTTP or in its termination message."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from rota.model.outputs import Output, Outputs, text_of
from rota.model.text import MAX_MESSAGE_LENGTH, storable
from rota.resources.base import Model
from rota.resources.errors import SpecError
from rota.resources.values import StoredInstant, VariableName

MAX_OUTPUTS = 64
MAX_OUTPUT_BYTES = 16 * 1024
MAX_CHECKPOINT_BYTES = 32 * 1024
MAX_MESSAGES_PER_REPORT = 100
MAX_MESSAGES_PER_ATTEMPT = 1000

MAX_MESSAGE_BYTES = 4096
"""The most that the kubelet reads of one container's termination message."""
_MESSAGE_BYTES_PER_POD = 12 * 1024


def termination_message_share(containers: int) -> int:
    """Return how many bytes of each termination message the kubelet keeps. Init containers count too."""
    return min(MAX_MESSAGE_BYTES, _MESSAGE_BYTES_PER_POD // containers)


def outputs_fit(outputs: Mapping[str, Output]) -> bool:
    size = sum(len(f"{name}{text_of(value)}".encode()) for name, value in outputs.items())
    return len(outputs) <= MAX_OUTPUTS and size <= MAX_OUTPUT_BYTES


def _validate_outputs(outputs: Outputs) -> Outputs:
    if not outputs_fit(outputs):
        raise ValueError(f"at most {MAX_OUTPUTS} outputs, of {MAX_OUTPUT_BYTES} bytes in all, are allowed")
    for name, value in outputs.items():
        if "\0" in text_of(value):
            raise SpecError(name, "must not contain a NUL character")
    return outputs


def _validate_checkpoint(checkpoint: str) -> str:
    """Check that the checkpoint fits in the environment variable through which the next attempt gets it."""
    if "\0" in checkpoint or len(checkpoint.encode()) > MAX_CHECKPOINT_BYTES:
        raise ValueError(f"must be at most {MAX_CHECKPOINT_BYTES} bytes, without NUL")
    return checkpoint


Text = Annotated[str, StringConstraints(max_length=MAX_MESSAGE_LENGTH), AfterValidator(storable)]
Level = Annotated[int, Field(ge=0, le=99)]
Total = Annotated[int, Field(strict=True, ge=0, le=10**15)]


class Message(Model):
    time: StoredInstant | None = None
    """If unset, the time at which the message arrives is used."""
    text: Text


class Report(Model):
    outputs: Annotated[dict[VariableName, Output], AfterValidator(_validate_outputs)] = Field(
        default_factory=dict
    )
    """The outputs in their stored form. `read_report` converts them from the JSON that a job sends."""
    message: Text | None = None
    errors: dict[Level, Total] = Field(default_factory=dict)
    """The error counts by level. They are totals, not increments, so a repeated report changes nothing."""
    progress: Annotated[int, Field(strict=True, ge=0, le=1000)] | None = None
    checkpoint: Annotated[str, AfterValidator(_validate_checkpoint)] | None = None
    messages: tuple[Message, ...] = Field((), max_length=MAX_MESSAGES_PER_REPORT)
