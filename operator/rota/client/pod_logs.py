"""A pod's log, from its node, as it is written."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial

import aiohttp

from rota.client.errors import InvalidError, NotFoundError, UnavailableError, translated
from rota.client.waiting import until
from rota.kube.api import PODS, Api
from rota.kube.log_lines import LogBrokeOffError, stamped_lines
from rota.kube.pod_reading import read_pod
from rota.model.declared import Name
from rota.model.pod import Container
from rota.model.records import LogRecord

_FRUITLESS_TRIES = 30


@dataclass(frozen=True)
class PodLog:
    api: Api
    pod: Name
    follow: bool
    tail: int | None

    async def read(self, wanted: str | None) -> AsyncGenerator[LogRecord]:
        """Of one container, or of all. Raises NotFoundError if the pod is gone."""
        names = chosen_containers([one.name for one in (await self._look())[0]], wanted)
        streams = [self._of_container(name) for name in names]
        for stream in [_merged(streams)] if self.follow else streams:
            async with aclosing(stream):
                async for chunk in stream:
                    yield chunk.model_copy(update={"alone": len(names) == 1})

    async def _look(self) -> tuple[Sequence[Container], bool]:
        """Its containers, and whether no further one will start."""
        with translated():
            body = await self.api.get(PODS, self.pod)
        if body is None:
            raise NotFoundError(f"the pod {self.pod.name} is gone")
        pod = read_pod(body)
        return pod.containers, pod.terminal

    async def _state(self, name: str) -> Container | None:
        """None while it may yet start."""
        containers, over = await self._look()
        found = next(one for one in containers if one.name == name)
        return found if found.start_time or found.ended or over or not self.follow else None

    async def _of_container(self, name: str) -> AsyncGenerator[LogRecord]:
        """Proxies cut quiet streams, so it takes up again after the last line that it has given."""
        state, last, failures = await until(partial(self._state, name)), b"", 0
        while state.start_time:
            try:
                async with aclosing(self._stamped(name, last)) as batches:
                    async for last, text in batches:  # noqa: B007
                        yield LogRecord(container=name, text=text.decode(errors="replace"))
                if not self.follow or state.ended:
                    return
                failures = 0
            except LogBrokeOffError as error:
                raise NotFoundError(str(error)) from None
            except UnavailableError:
                if not self.follow or state.ended or (failures := failures + 1) > _FRUITLESS_TRIES:
                    raise
                await asyncio.sleep(1)
            await asyncio.sleep(0.2)
            state = await until(partial(self._state, name))

    async def _stamped(self, name: str, after: bytes) -> AsyncGenerator[tuple[bytes, bytes]]:
        """Batches of lines without their timestamps, each with its latest timestamp."""
        params = {"container": name, "timestamps": "true", "follow": str(self.follow).lower()}
        if after:
            params["sinceTime"] = after.decode()
        elif self.tail is not None:
            params["tailLines"] = str(self.tail)
        timeout, latest = aiohttp.ClientTimeout(sock_connect=10, sock_read=None if self.follow else 60), after
        with translated():
            async with self.api.stream(
                "GET", f"{PODS.path(self.pod)}/log", params=params, timeout=timeout
            ) as log:
                async for lines in stamped_lines(log.content.iter_any()):
                    if fresh := [(stamp, text) for stamp, text in lines if stamp > after]:
                        latest = max(latest, *(stamp for stamp, _ in fresh))
                        yield latest, b"".join(text for _, text in fresh)


def chosen_containers(names: Sequence[str], wanted: str | None) -> Sequence[str]:
    if wanted and wanted not in names:
        raise InvalidError(
            f'there is no container "{wanted}"; there is: {", ".join(names)}', field="container"
        )
    return [wanted] if wanted else names


async def _merged(streams: Sequence[AsyncGenerator[LogRecord]]) -> AsyncGenerator[LogRecord]:
    reads = {asyncio.ensure_future(anext(stream)): stream for stream in streams}
    try:
        while reads:
            done, _ = await asyncio.wait(reads, return_when=asyncio.FIRST_COMPLETED)
            for read in [one for one in reads if one in done]:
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
