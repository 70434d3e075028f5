"""Checks and evaluates the CEL expression in a task's `when`.

The library stops only after 10,000 rounds of loops, and does not count what strings and patterns cost. So the most
work that an expression could take is estimated first. The estimate looks at the whole text, including its string
literals, so that no way of quoting can hide an operation from it.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from rota.model.text import storable
from rota.policy.flows.effort import Effort
from rota.policy.flows.wording import shortened
from rota.policy.jobs.patterns import PatternError, Patterns

if TYPE_CHECKING:
    from cel_expr_python import cel

MAX_LOOPS = 2

_MAX_NANOSECONDS = 100_000_000
_NANOSECONDS_PER_UNIT = 5000
_NANOSECONDS_PER_MATCH_STEP, _NANOSECONDS_PER_INSTRUCTION = 30, 500
_ROUNDS_THAT_THE_LIBRARY_ALLOWS = 10_000
_VALUES_SHOWN = 10

_CALLED = r"(?=\s*(?:\(|//))"
_LITERAL = r"""(?:[rR]"[^"]*"|[rR]'[^']*'|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_LOOP = re.compile(rf"\b(?:all|exists|exists_one|map|filter){_CALLED}")
_SEARCH = re.compile(rf"\b(matches|contains){_CALLED}(?:\s*\(\s*({_LITERAL})\s*\))?")
_VALUE_FIELD = re.compile(r"\bvalues\s*\.\s*(\w+)\b(?!\s*\()", re.ASCII)
_VALUES_AS_A_MAP = re.compile(r"\bvalues\b(?!\s*\.\s*\w+\b(?!\s*\())")
_QUOTED_NAME = re.compile(r"""["']([-.\w]+)(?=["'])""", re.ASCII)
_TASK = re.compile(
    r"""(?<![.\w"'])tasks\s*(?:\.\s*(\w+)|\[\s*["']([-.\w]+)["']\s*\])\s*\.\s*(\w+)""", re.ASCII
)


class ConditionError(ValueError):
    """An expression is invalid, or cannot be evaluated."""


@dataclass(frozen=True, slots=True)
class _Condition:
    text: str
    program: "cel.Expression"
    names: tuple[str, ...]
    """The names of the values that the expression mentions. It is given no others."""
    loops: int
    patterns: tuple[str, ...]
    searches_for_values: int
    """How many calls of `contains` look for something other than a literal."""


@cache
def environment() -> "cel.Env":
    # The library takes a fifth of a second to load, and most commands of the CLI do not need it.
    from cel_expr_python import cel

    strings = cel.Type.Map(cel.Type.STRING, cel.Type.STRING)
    return cel.NewEnv(variables={"values": strings, "tasks": cel.Type.Map(cel.Type.STRING, strings)})


def check_condition(text: str, tasks: Collection[str], effort: Effort) -> None:
    """Raise ConditionError if the expression is invalid whatever the values are."""
    _spend_on(_compile(text), {}, len(tasks), effort)
    for field, key, attribute in _TASK.findall(text):
        if (name := field or key) not in tasks:
            raise ConditionError(f'the flow has no task "{name}"')
        if attribute != "phase":
            raise ConditionError(f"a task has only a phase, and no {attribute}")


def evaluate(
    text: str, value_of: Callable[[str], str | None], phases: Mapping[str, str], effort: Effort
) -> bool:
    """Return whether the condition holds. Raises ConditionError, whose message shows the values that it used."""
    condition = _compile(text)
    values = {name: value for name in condition.names if (value := value_of(name)) is not None}
    tasks = {name: {"phase": phase} for name, phase in phases.items()} if "tasks" in text else {}
    try:
        _spend_on(condition, values, len(tasks), effort)
        result = condition.program.eval(data={"values": values, "tasks": tasks}).value()
    except (RuntimeError, ConditionError) as error:
        result = str(error)
    if isinstance(result, bool):
        return result
    shown = ", ".join(
        f'{name}="{shortened(values[name])}"' if name in values else f"no {name}"
        for name in condition.names[:_VALUES_SHOWN]
    )
    raise ConditionError(_cause(str(result)) + (f"; with {shown}" if shown else ""))


@lru_cache(maxsize=512)
def _compile(text: str) -> _Condition:
    program = _program(text)
    if (kind := program.return_type().name()) not in ("BOOL", "DYN"):
        raise ConditionError(
            f"must be true or false, but is of type {kind.lower()}; compare it with something"
        )
    if (loops := len(_LOOP.findall(text))) > MAX_LOOPS:
        raise ConditionError(f"may use all, exists, exists_one, map and filter at most {MAX_LOOPS} times")
    searches = _SEARCH.findall(text)
    if ("matches", "") in searches:
        raise ConditionError("matches needs its pattern in quotes, as in values.FILE.matches('[.]csv$')")
    quoted = _QUOTED_NAME.findall(text) if _VALUES_AS_A_MAP.search(text) else []
    return _Condition(
        text,
        program,
        names=tuple(dict.fromkeys((*_VALUE_FIELD.findall(text), *quoted))),
        loops=loops,
        patterns=tuple(_program(literal).eval().value() for kind, literal in searches if kind == "matches"),
        searches_for_values=searches.count(("contains", "")),
    )


def _program(text: str) -> "cel.Expression":
    try:
        return environment().compile(text)
    except RuntimeError as error:
        raise ConditionError(_cause(str(error))) from None


def _spend_on(condition: _Condition, values: Mapping[str, str], task_count: int, effort: Effort) -> None:
    """Count the most work that the condition can take with these values. Raise ConditionError if it is too much."""
    text = condition.text
    growth = text.count("+") + 1
    longest = max([len(text), *map(len, values.values())]) * growth ** (condition.loops + 1)
    elements = (text.count(",") + 1 + task_count + len(values)) * growth
    rounds = min(elements**condition.loops, _ROUNDS_THAT_THE_LIBRARY_ALLOWS)
    per_round = longest * len(text) // 2 + condition.searches_for_values * longest**2 // 10
    for pattern in condition.patterns:
        patterns = Patterns()
        try:
            patterns.add(pattern)
        except PatternError as error:
            raise ConditionError(f"the pattern {shortened(pattern)} {error}") from None
        per_round += patterns.compile_work * _NANOSECONDS_PER_INSTRUCTION
        per_round += patterns.work_per_character(pattern) * longest * _NANOSECONDS_PER_MATCH_STEP
    nanoseconds = rounds * per_round
    effort.spent += len(text) + task_count // 10 + min(nanoseconds, _MAX_NANOSECONDS) // _NANOSECONDS_PER_UNIT
    if nanoseconds > _MAX_NANOSECONDS:
        raise ConditionError("could take too much work; simplify it, or let a task work the answer out")


def _cause(message: str) -> str:
    """Return the first line of the library's message, without its status codes."""
    line = re.sub(r"^[A-Z_]+: (ERROR: )?| \[[A-Z_]+\]$| \(in container ''\)", "", message.partition("\n")[0])
    return storable(re.sub(r"^<input>:(\d+):(\d+):", r"at line \1, column \2:", line))
