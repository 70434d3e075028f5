"""The error for a mistake in something that a user wrote. It names the field and the cause."""

from collections.abc import Iterable

from pydantic_core import ErrorDetails, ValidationError

from rota.resources.patterns import IN_WORDS


def field_path(parts: Iterable[str | int]) -> str:
    """Write the keys and indexes that lead to a field as Kubernetes does, as in `tasks[0].name`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).strip(".")


class SpecError(ValueError):
    def __init__(self, field: str, cause: str) -> None:
        super().__init__(field, cause)
        self.field = field
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}" if self.field else self.cause

    @staticmethod
    def first_of(error: ValidationError) -> "SpecError":
        """Convert the first of pydantic's errors."""
        return _converted(error.errors()[0])

    @staticmethod
    def all_of(error: ValidationError) -> list["SpecError"]:
        return [_converted(details) for details in error.errors()]

    def below(self, parent: str) -> "SpecError":
        """Return the same mistake, with its field named from further up."""
        return SpecError(f"{parent}.{self.field}".strip("."), self.cause)


def _converted(details: ErrorDetails) -> SpecError:
    path, raised = field_path(details["loc"]), details.get("ctx", {}).get("error")
    if isinstance(raised, SpecError):
        return raised.below(path)
    if details["type"] == "string_pattern_mismatch":
        return SpecError(path, IN_WORDS.get(details["ctx"]["pattern"], "has the wrong form"))
    detail = raised if isinstance(raised, Exception) else details["msg"]
    return SpecError(path, "unknown field" if details["type"] == "extra_forbidden" else str(detail))
