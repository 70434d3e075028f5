"""Interprets an unquoted YAML scalar as kubectl does.

Unlike PyYAML, kubectl keeps 22:00 and dates as text, and reads y as a boolean and 1e3 as a number.
"""

import math
import re

Scalar = str | int | float | bool | None

_WORDS = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-f]+|0b[01]+|0o[0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)", re.IGNORECASE)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_BETWEEN_DIGITS = re.compile(r"(?<=[0-9])_(?=[0-9])")
_INTEGERS = range(-(2**63), 2**64)
_LONGEST_INTEGER = 128


def read_plain(text: str) -> Scalar:
    if not text or text in _WORDS:
        return _WORDS.get(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    # After a leading point, only an underscore between two digits is dropped.
    digits = _BETWEEN_DIGITS.sub("", text) if text[0] in "._" else text.replace("_", "")
    if len(digits) <= _LONGEST_INTEGER and (match := _INTEGER.fullmatch(digits)):
        integer = int(digits, 8 if match["octal"] else 0)
        if integer in _INTEGERS:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl sends JSON, in which it writes 1.0 as 1.
        return int(number) if number.is_integer() and int(number) in _INTEGERS else number
    return text
