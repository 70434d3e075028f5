"""The error for a mistake in something that a user wrote. It names the field and the cause."""

from pydantic_core import ValidationError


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
        first = error.errors()[0]
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        raised = first.get("ctx", {}).get("error")
        if isinstance(raised, SpecError):
            return SpecError(f"{path}.{raised.field}".strip("."), raised.cause)
        detail = raised if isinstance(raised, Exception) else first["msg"]
        cause = "unknown field" if first["type"] == "extra_forbidden" else str(detail)
        return SpecError(path.strip("."), cause)
