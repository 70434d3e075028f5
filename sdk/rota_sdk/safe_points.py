"""Safe points, which mark sections of work that a stop never interrupts."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast, overload

from .process import process
from .shutdown import STOPPED_EXIT_CODE

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The sections that the current context has entered. An asyncio task inherits them, so work that a section
# starts counts as nested for as long as that section is open.
_entered: ContextVar[tuple["Section", ...]] = ContextVar("rota_sections", default=())


class Section:
    """One section of work.

    It is a single-use context manager, or a decorator that makes a section for each call.
    """

    def __init__(self) -> None:
        self._used = False

    def __enter__(self) -> None:
        if _on_event_loop() and not _open_sections() and not process.forked:
            # Waiting at a closed gate would block the event loop, and with it the sections that have to
            # finish.
            raise RuntimeError("on an event loop, the outermost safe point must be `async with safe_point()`")
        if not self._pass_gate():
            process.shutdown.released.result()
            raise SystemExit(STOPPED_EXIT_CODE)

    def __exit__(self, *exception: object) -> None:
        if not process.forked:
            process.gate.leave(self)

    async def __aenter__(self) -> None:
        if not self._pass_gate():
            # Shield the future, because all waiters share it and cancelling one must not cancel the others.
            await asyncio.shield(asyncio.wrap_future(process.shutdown.released))
            raise SystemExit(STOPPED_EXIT_CODE)

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()

    def __call__(self, function: _Function) -> _Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator runs after its call returns; use `with safe_point()` inside it")

        def guarded(*args: Any, **kwargs: Any) -> Any:
            with Section():
                return function(*args, **kwargs)

        async def guarded_coroutine(*args: Any, **kwargs: Any) -> Any:
            async with Section():
                return await function(*args, **kwargs)

        wrapper = guarded_coroutine if inspect.iscoroutinefunction(function) else guarded
        return cast(_Function, functools.wraps(function)(wrapper))

    def _pass_gate(self) -> bool:
        if self._used:
            raise RuntimeError("a section is entered once; call safe_point() for each block")
        self._used = True
        if process.forked:
            return True
        enclosing = _open_sections()
        _entered.set((*enclosing, self))
        return process.gate.enter(self, within=enclosing)


@overload
def safe_point() -> Section: ...
@overload
def safe_point(function: _Function, /) -> _Function: ...
def safe_point(function: _Function | None = None, /) -> Section | _Function:
    """Marks a unit of work that a stop never interrupts.

    Use it with `with`, with `async with`, or as a decorator. A stop takes effect between units.
    """
    return Section() if function is None else Section()(function)


def stop_requested() -> bool:
    """Whether the run was asked to stop. A long section can check this and finish early."""
    return process.gate.stop_requested()


def request_stop() -> None:
    """Stops the job as SIGTERM does. A job that installs its own SIGTERM handler should call this from it."""
    process.shutdown.request()


def _open_sections() -> tuple[Section, ...]:
    return tuple(filter(process.gate.contains, _entered.get()))


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
