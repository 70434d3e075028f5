"""Reads and writes Kubernetes' quantities, such as 500m and 64Mi."""

import re
from decimal import Decimal

QUANTITY_PATTERN = (
    r"^ *([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,4})? *$"
)

_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
_SIZE_WITH_WRONG_UNIT = re.compile(r"([0-9.]+) *([KMGTPE])i?B?", re.IGNORECASE)


def amount_of(quantity: str | float) -> Decimal:
    """Returns the amount of a number, or of a text that matches QUANTITY_PATTERN."""
    if not isinstance(quantity, str):
        return Decimal(str(quantity))
    ((number, suffix),) = re.findall(QUANTITY_PATTERN, quantity)
    return Decimal(number) * _FACTORS[suffix] if suffix in _FACTORS else Decimal(number + suffix)


def bytes_in(quantity: object) -> int | None:
    """Returns the size that a field of a pod or a template gives, or None if it gives no possible size."""
    if not re.fullmatch(QUANTITY_PATTERN, text := str(quantity)):
        return None
    return int(amount) if 1 <= (amount := amount_of(text)) < 2**63 else None


def format_bytes(size: int) -> str:
    """Returns the size in the largest unit that expresses it exactly."""
    units = [suffix for suffix, factor in _FACTORS.items() if factor >= 1 and size % factor == 0]
    unit = max(units, key=_FACTORS.__getitem__)
    return f"{size // int(_FACTORS[unit])}{unit}"


def describe_wrong_quantity(text: str) -> str:
    if size := _SIZE_WITH_WRONG_UNIT.fullmatch(text.strip()):
        return f'is not a quantity; did you mean "{size[1]}{size[2].upper()}i"?'
    return "is not a quantity, such as 500m, 2 or 64Mi"
