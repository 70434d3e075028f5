"""Measures thousands of Jobs with schedules: when all are due at once, beside another tenant, and when idle."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from benchmarks import objects
from benchmarks.api import for_each, next_events
from benchmarks.cpu import Usage, megabytes
from benchmarks.harness import RUN_RESOURCES, Harness, Rota, sleep_until
from benchmarks.launching import observe
from benchmarks.results import delay_figures
from sandbox.client import path_of

_IDLE_SECONDS, _SCRAPE_SECONDS = 60, 10
_NEVER_SOON = "0 0 29 2 *"


async def ten_thousand(harness: Harness) -> None:
    """Time 10,000 ticks that are due at once."""
    await _rounds_on_the_same_jobs(harness, harness.names(10_000), _alone)


async def neighbour(harness: Harness) -> None:
    """Time one tenant's tick during another's burst of 5,000."""
    await _rounds_on_the_same_jobs(harness, harness.names(5_000), _beside_a_burst)


async def _rounds_on_the_same_jobs(
    harness: Harness, names: list[str], measure: Callable[[Harness, int, int], Awaitable[None]]
) -> None:
    """In each round, make all the Jobs due at once, and give `measure` the due time and their number."""
    async with harness.rota() as rota:
        began = time.time()
        await harness.api.create_all(objects.job(harness.namespace, name) for name in names)
        await harness.api.create(objects.job(harness.neighbour, "single"))
        await rota.wait_until_synced(jobs=len(names) + 1)
        seconds_to_plan = 16 + 1.4 * (time.time() - began)
    for _ in range(harness.rounds):
        async with harness.rota(rota.database_url, copy=True) as again:
            await measure(
                harness, await _create_schedules(harness, again, names, seconds_to_plan), len(names)
            )
        await harness.wipe((*RUN_RESOURCES, "rota.dev/jobschedules"))
    await harness.wipe()


async def _create_schedules(harness: Harness, rota: Rota, names: list[str], seconds: float) -> int:
    due = math.ceil(time.time() + seconds)
    await harness.api.create_all(
        objects.schedule(harness.namespace, name, at=objects.instant(due)) for name in names
    )
    await rota.wait_until_synced(schedules=len(names))
    return due


async def _alone(harness: Harness, due: int, count: int) -> None:
    launch = await observe(harness, due, count)
    harness.record.add("rota", launch.usage, **launch.figures)


async def _beside_a_burst(harness: Harness, due: int, count: int) -> None:
    await harness.api.create(objects.schedule(harness.neighbour, "single", at=objects.instant(due + 1)))
    async with harness.api.watch(path_of("pods", harness.neighbour)) as seen:
        launch = await observe(harness, due, count)
        (pod,) = await next_events(seen, 1)
    harness.record.add("rota", launch.usage, delay=pod.time - due - 1, burst_p99=launch.figures["p99"])


async def idle(harness: Harness) -> None:
    """Measure memory, CPU, writes, a scrape and a cold start with 10,000 schedules that are not due."""
    names = harness.names(10_000)

    async def declare(name: str) -> None:
        await harness.api.create(objects.job(harness.namespace, name))
        await harness.api.create(objects.schedule(harness.namespace, name, cron=_NEVER_SOON))

    async with harness.rota() as rota:
        await for_each(names, declare)
        await harness.api.create(objects.job(harness.neighbour, "probe", concurrency={"policy": "Allow"}))
        await rota.wait_until_synced(jobs=len(names) + 1, schedules=len(names))
        await harness.wait_until_idle()
        for _ in range(harness.rounds):
            await _while_idle(harness, rota)
        await harness.api.create(objects.schedule(harness.neighbour, "probe", every="1s"))
        await rota.wait_until_synced(schedules=len(names) + 1, within=0)
        for _ in range(harness.rounds):
            await _while_scraped(harness, rota)
        await asyncio.to_thread(rota.process.stop)
    for _ in range(harness.rounds):
        await _cold_start(harness, rota.database_url)
    await harness.wipe()


async def _while_idle(harness: Harness, rota: Rota) -> None:
    writes, before = await harness.api.writes(), Usage.so_far()
    await asyncio.sleep(_IDLE_SECONDS * harness.scale)
    usage, writes = Usage.so_far().since(before), await harness.api.writes() - writes
    harness.record.add(
        "rest",
        usage,
        megabytes=megabytes(rota.process.process.pid),
        percent=100 * usage.own["rota"] / usage.elapsed,
        # The node and the controllers write too, but to none of these.
        writes=sum(count for name, count in writes.items() if name.startswith(("job", "pods", "events"))),
    )


async def _while_scraped(harness: Harness, rota: Rota) -> None:
    """Time launches while /metrics is scraped. Each scrape begins just before a due time."""
    delays, durations, before = [], [], Usage.so_far()
    for _ in range(harness.scaled(_SCRAPE_SECONDS)):
        await sleep_until((due := math.ceil(time.time() + 0.3)) - 0.2)
        async with harness.api.watch(path_of("pods", harness.neighbour)) as seen:
            await sleep_until(due - 0.05)
            began = time.monotonic()
            await asyncio.to_thread(rota.process.scrape)
            durations.append(time.monotonic() - began)
            delays.append((await next_events(seen, 1))[0].time - due)
    harness.record.add(
        "scraped", Usage.so_far().since(before), **delay_figures(delays), scrape=max(durations)
    )


async def _cold_start(harness: Harness, database_url: str) -> None:
    await harness.wait_until_idle()
    async with harness.api.watch(path_of("pods", harness.neighbour)) as seen:
        began, before = time.time(), Usage.so_far()
        async with harness.rota(database_url) as rota:
            (pod,) = await next_events(seen, 1)
            peak = megabytes(rota.process.process.pid, "VmHWM")
            harness.record.add("cold", Usage.so_far().since(before), seconds=pod.time - began, megabytes=peak)
            await asyncio.to_thread(rota.process.stop)
