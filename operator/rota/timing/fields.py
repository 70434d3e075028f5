"""What the fields of cron and Quartz expressions have in common: bounds, names and numbers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from rota.timing.names import MONTH_NUMBERS, WEEKDAYS, number_names

SUNDAY_FIRST = (WEEKDAYS[-1], *WEEKDAYS[:-1])
_NUMBER = re.compile(r"\+?[0-9]{1,18}")


class ExpressionError(ValueError):
    """Says why an expression cannot be parsed. The caller adds which field of the spec held it."""


@dataclass(frozen=True)
class Field:
    name: str
    low: int
    high: int
    names: Mapping[str, int] = field(default_factory=dict)
    advice: str = ""

    def error(self, cause: str) -> ExpressionError:
        return ExpressionError(f"in the {self.name} field, {cause}")

    def value(self, text: str) -> int:
        if text.lower() in self.names:
            return self.names[text.lower()]
        if not _NUMBER.fullmatch(text):
            example = f" or a name such as {next(iter(self.names)).upper()}" if self.names else ""
            raise self.error(f"{text!r} is not a number{example}")
        if not self.low <= int(text) <= self.high:
            raise self.error(f"{text} is outside {self.low} to {self.high}{self.advice}")
        return int(text)

    def step(self, text: str) -> int:
        if not _NUMBER.fullmatch(text):
            raise self.error(f"the step after / must be a whole number, not {text!r}")
        return int(text)


SECOND = Field("second", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY_OF_MONTH = Field("day-of-month", 1, 31)
MONTH = Field("month", 1, 12, MONTH_NUMBERS)
CRON_WEEKDAY = Field("day-of-week", 0, 7, number_names(SUNDAY_FIRST, 0), " (0 and 7 are Sunday)")
QUARTZ_WEEKDAY = Field("day-of-week", 1, 7, number_names(SUNDAY_FIRST, 1), " (in Quartz, 1 is Sunday)")


def refuse_zone_prefix(expression: str) -> None:
    if prefix := re.match(r"\s*(?:CRON_)?TZ=(\S*)", expression, re.IGNORECASE):
        raise ExpressionError(f"remove {prefix[0].strip()} and set timeZone: {prefix[1]} instead")
