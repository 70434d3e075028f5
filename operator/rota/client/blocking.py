"""The blocking client, which offers AsyncClient's methods without `await`."""

import asyncio
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import AsyncExitStack
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

from rota.calls.calls import Calls
from rota.client.core import AsyncClient
from rota.client.errors import RotaError
from rota.model.target import Target

P = ParamSpec("P")
T = TypeVar("T")


def _blocking_call(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait_for(lambda: method(self._async_client, *args, **kwargs))

    return blocking


def _blocking_iterator(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @wraps(method)
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        # If the caller does not read to the end, the event loop closes the generator.
        items = method(self._async_client, *args, **kwargs)
        while (item := self._wait_for(lambda: anext(items, None))) is not None:
            yield item

    return blocking


def _blocking_list(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]],
) -> Callable[Concatenate["Client", P], list[T]]:
    @wraps(method)
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> list[T]:
        return list(_blocking_iterator(method)(self, *args, **kwargs))

    return blocking


class Client(Calls):
    """A client for programs that do not use asyncio. Several threads may share one instance.

    It runs an event loop on a thread of its own, so it also works where another event loop is running.
    """

    def __init__(
        self,
        *,
        namespace: str | None = None,
        kubeconfig: str | None = None,
        context: str | None = None,
        server: str | None = None,
        rota_namespace: str | None = None,
        rota_service: str | None = None,
    ) -> None:
        target = Target(
            namespace=namespace,
            kubeconfig=kubeconfig and str(kubeconfig),
            context=context,
            server=server,
            rota_namespace=rota_namespace,
            rota_service=rota_service,
        )
        self._loop, self._exit_stack = asyncio.new_event_loop(), AsyncExitStack()
        thread = threading.Thread(target=self._loop.run_forever, name="rota-client", daemon=True)
        thread.start()
        self._finalizer = weakref.finalize(self, _shut_down, self._loop, thread, self._exit_stack)
        try:
            self._async_client = self._wait_for(
                lambda: self._exit_stack.enter_async_context(AsyncClient.connect(target))
            )
        except BaseException:
            self.close()
            raise
        self.namespace, self.context = self._async_client.namespace, self._async_client.context

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_for(self, start: Callable[[], Awaitable[T]]) -> T:
        async def call() -> T:
            return await start()

        if not self._finalizer.alive:
            raise RotaError("this client is closed; create a new Client")
        future = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            return future.result()
        finally:
            # Cancel the call if the wait was interrupted, for example by Ctrl-C.
            future.cancel()

    def _post(self, path: str, body: bytes) -> Generator[bytes, None, None]:
        lines = self._async_client.post_lines(path, body)
        try:
            while (line := self._wait_for(lambda: anext(lines, None))) is not None:
                yield line
        except GeneratorExit:
            if self._finalizer.alive:
                self._wait_for(lines.aclose)
            raise

    register = _blocking_call(AsyncClient.register)
    submit = _blocking_call(AsyncClient.submit)
    status = _blocking_call(AsyncClient.status)
    wait = _blocking_call(AsyncClient.wait)
    cancel = _blocking_call(AsyncClient.cancel)
    stop = _blocking_call(AsyncClient.stop)
    prioritize = _blocking_call(AsyncClient.prioritize)
    pause = _blocking_call(AsyncClient.pause)
    resume = _blocking_call(AsyncClient.resume)
    pause_all = _blocking_call(AsyncClient.pause_all)
    resume_all = _blocking_call(AsyncClient.resume_all)
    drain = _blocking_call(AsyncClient.drain)
    plan_reruns = _blocking_call(AsyncClient.plan_reruns)
    rerun = _blocking_call(AsyncClient.rerun)
    backfill = _blocking_list(AsyncClient.backfill)
    backfill_task = _blocking_list(AsyncClient.backfill_task)
    restore = _blocking_call(AsyncClient.restore)
    start_cycle = _blocking_call(AsyncClient.start_cycle)
    act = _blocking_call(AsyncClient.act)
    actions_are_postponed = _blocking_call(AsyncClient.actions_are_postponed)
    zone_of_flow = _blocking_call(AsyncClient.zone_of_flow)
    action_outcome = _blocking_call(AsyncClient.action_outcome)
    test_notifications = _blocking_call(AsyncClient.test_notifications)

    may = _blocking_call(AsyncClient.may)
    operator_problem = _blocking_call(AsyncClient.operator_problem)
    operator_state = _blocking_call(AsyncClient.operator_state)
    set_trigger_token = _blocking_call(AsyncClient.set_trigger_token)
    jobs = _blocking_call(AsyncClient.jobs)
    job = _blocking_call(AsyncClient.job)
    coming = _blocking_call(AsyncClient.coming)
    history = _blocking_call(AsyncClient.history)
    skips = _blocking_call(AsyncClient.skips)
    groups = _blocking_call(AsyncClient.groups)
    queue = _blocking_call(AsyncClient.queue)
    pools = _blocking_call(AsyncClient.pools)
    statistics = _blocking_call(AsyncClient.statistics)
    run = _blocking_call(AsyncClient.run)
    messages = _blocking_call(AsyncClient.messages)
    logs = _blocking_iterator(AsyncClient.logs)
    cycle = _blocking_call(AsyncClient.cycle)
    items = _blocking_call(AsyncClient.items)
    allowed_actions = _blocking_call(AsyncClient.allowed_actions)
    problems = _blocking_call(AsyncClient.problems)
    why = _blocking_call(AsyncClient.why)
    report = _blocking_call(AsyncClient.report)
    audit = _blocking_call(AsyncClient.audit)
    changes = _blocking_call(AsyncClient.changes)
    template = _blocking_call(AsyncClient.template)
    search_logs = _blocking_iterator(AsyncClient.search_logs)

    whoami = _blocking_call(AsyncClient.whoami)
    get = _blocking_call(AsyncClient.get)
    find = _blocking_call(AsyncClient.find)


def _shut_down(loop: asyncio.AbstractEventLoop, thread: threading.Thread, resources: AsyncExitStack) -> None:
    """Closes the connections and stops the event loop. It cancels any calls that other threads are waiting for."""

    async def release() -> None:
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await resources.aclose()
        await loop.shutdown_asyncgens()
        loop.stop()

    asyncio.run_coroutine_threadsafe(release(), loop)
    # The garbage collector may call this on any thread, and the loop's thread cannot join itself.
    if thread is not threading.current_thread():
        thread.join()
        loop.close()
