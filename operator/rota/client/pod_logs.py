"""Streams a pod's log from its node."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial

import aiohttp

from rota.client.errors import InvalidError, NotFoundError, UnavailableError, as_client_errors
from rota.client.waiting import poll_until
from rota.kube.api import PODS, Api
from rota.kube.log_lines import LogBrokeOffError, stamped_lines
from rota.kube.pod_reading import read_pod
from rota.model.custom_object import Name
from rota.model.pod import Container
from rota.model.records import LogRecord

_MAX_CONSECUTIVE_FAILURES = 30


@dataclass(frozen=True)
class PodLog:
    api: Api
    pod: Name
    follow: bool
    tail: int | None

    async def read(self, wanted: str | None) -> AsyncGenerator[LogRecord]:
        """Yields the log of one container, or of all. Raises NotFoundError if the pod is gone."""
        names = select_containers(
            [container.name for container in (await self._read_containers())[0]], wanted
        )
        streams = [self._read_container(name) for name in names]
        for stream in [_interleave(streams)] if self.follow else streams:
            async with aclosing(stream):
                async for chunk in stream:
                    yield chunk.model_copy(update={"alone": len(names) == 1})

    async def _read_containers(self) -> tuple[Sequence[Container], bool]:
        """Returns the pod's containers, and whether the pod has ended, so that no more of them will start."""
        with as_client_errors():
            body = await self.api.get(PODS, self.pod)
        if body is None:
            raise NotFoundError(f"the pod {self.pod.name} is gone")
        pod = read_pod(body)
        return pod.containers, pod.terminal

    async def _container_state(self, name: str) -> Container | None:
        """Returns the container, or None if the caller is following and the container may still start."""
        containers, pod_ended = await self._read_containers()
        found = next(container for container in containers if container.name == name)
        return found if found.start_time or found.ended or pod_ended or not self.follow else None

    async def _read_container(self, name: str) -> AsyncGenerator[LogRecord]:
        """Yields one container's log.

        Proxies close idle streams, so it reconnects and continues after the last line that it yielded.
        """
        state, last_timestamp, failures = await poll_until(partial(self._container_state, name)), b"", 0
        while state.start_time:
            try:
                async with aclosing(self._read_batches(name, last_timestamp)) as batches:
                    async for last_timestamp, text in batches:  # noqa: B007
                        yield LogRecord(container=name, text=text.decode(errors="replace"))
                if not self.follow or state.ended:
                    return
                failures = 0
            except LogBrokeOffError as error:
                raise NotFoundError(str(error)) from None
            except UnavailableError:
                if not self.follow or state.ended or (failures := failures + 1) > _MAX_CONSECUTIVE_FAILURES:
                    raise
                await asyncio.sleep(1)
            await asyncio.sleep(0.2)
            state = await poll_until(partial(self._container_state, name))

    async def _read_batches(self, name: str, after: bytes) -> AsyncGenerator[tuple[bytes, bytes]]:
        """Yields batches of lines with their timestamps removed, each with the latest timestamp in it."""
        params = {"container": name, "timestamps": "true", "follow": str(self.follow).lower()}
        if after:
            params["sinceTime"] = after.decode()
        elif self.tail is not None:
            params["tailLines"] = str(self.tail)
        timeout, latest = aiohttp.ClientTimeout(sock_connect=10, sock_read=None if self.follow else 60), after
        with as_client_errors():
            async with self.api.stream(
                "GET", f"{PODS.path(self.pod)}/log", params=params, timeout=timeout
            ) as log:
                async for lines in stamped_lines(log.content.iter_any()):
                    if fresh := [(stamp, text) for stamp, text in lines if stamp > after]:
                        latest = max(latest, *(stamp for stamp, _ in fresh))
                        yield latest, b"".join(text for _, text in fresh)


def select_containers(names: Sequence[str], wanted: str | None) -> Sequence[str]:
    if wanted and wanted not in names:
        raise InvalidError(
            f'there is no container "{wanted}"; there is: {", ".join(names)}', field="container"
        )
    return [wanted] if wanted else names


async def _interleave(streams: Sequence[AsyncGenerator[LogRecord]]) -> AsyncGenerator[LogRecord]:
    reads = {asyncio.ensure_future(anext(stream)): stream for stream in streams}
    try:
        while reads:
            done, _ = await asyncio.wait(reads, return_when=asyncio.FIRST_COMPLETED)
            for read in [pending for pending in reads if pending in done]:
                stream = reads.pop(read)
                with suppress(StopAsyncIteration):
                    yield read.result()
                    reads[asyncio.ensure_future(anext(stream))] = stream
    finally:
        for read in reads:
            read.cancel()
        await asyncio.gather(*reads, return_exceptions=True)
        for stream in streams:
            await stream.aclose()
