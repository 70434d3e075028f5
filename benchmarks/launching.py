"""Runs one round for Rota, CronJob or the bare client.

Many ticks are due in the same second, and a watch records when their pods appear.
"""

import json
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks import objects
from benchmarks.api import Api, WatchEvent, for_each, next_events
from benchmarks.cpu import Usage
from benchmarks.harness import Harness, Rota, sleep_until
from benchmarks.results import delay_figures
from sandbox.client import Json

_HOUR = 3600


@dataclass(frozen=True)
class LaunchTimes:
    due: float
    pods: Sequence[WatchEvent]
    usage: Usage

    @property
    def figures(self) -> dict[str, Any]:
        return delay_figures([pod.time - self.due for pod in self.pods])


async def observe(
    harness: Harness, due: float, count: int, act: Callable[[], Awaitable[object]] | None = None
) -> LaunchTimes:
    async with harness.api.watch(harness.path("pods")) as seen:
        if time.time() > due - 0.3:
            raise TimeoutError("the due time came before everything was set up: the machine is too busy")
        await sleep_until(due - 0.2)
        before = Usage.so_far()
        if act:
            await sleep_until(due)
            await act()
        pods = await next_events(seen, count)
        return LaunchTimes(due, pods, Usage.so_far().since(before))


async def launch_with_rota(
    harness: Harness, rota: Rota, names: Sequence[str], *, real: bool = False
) -> LaunchTimes:
    began = time.time()
    await harness.api.create_all(objects.job(harness.namespace, name, real=real) for name in names)
    await rota.wait_until_synced(jobs=len(names))
    due = _due_time_after_setup(began)
    await harness.api.create_all(
        objects.schedule(harness.namespace, name, at=objects.instant(due)) for name in names
    )
    return await observe(harness, due, len(names))


async def release_with_rota(harness: Harness, rota: Rota, jobs: Sequence[Json], ahead: int) -> LaunchTimes:
    """Have Rota prestart a real pod of each Job `ahead` seconds early, and return at their due time."""
    names = [job["metadata"]["name"] for job in jobs]
    await harness.api.create_all(jobs)
    await rota.wait_until_synced(jobs=len(names))
    due = math.ceil(time.time() + ahead)
    timing = {"at": objects.instant(due), "prestart": f"{ahead}s"}
    async with harness.api.watch(harness.path("pods")) as seen:
        await harness.api.create_all(objects.schedule(harness.namespace, name, **timing) for name in names)
        pods = await next_events(seen, len(names))
    await sleep_until(due - 0.2)
    before = Usage.so_far()
    await sleep_until(due + 1)
    return LaunchTimes(due, pods, Usage.so_far().since(before))


async def launch_with_cron_job(harness: Harness, names: Sequence[str], *, real: bool = False) -> LaunchTimes:
    """Time the CronJob controller.

    An hourly CronJob is due one hour after its `lastScheduleTime`. Setting that field avoids waiting for a whole
    minute.
    """
    began = time.time()
    await harness.api.create_all(objects.cron_job(harness.namespace, name, real=real) for name in names)
    await harness.wait_until_idle()
    due = _due_time_after_setup(began)
    patch = {"status": {"lastScheduleTime": objects.instant(due - _HOUR)}}
    paths = (harness.path("cronjobs", f"{name}/status", "batch/v1") for name in names)
    await for_each(paths, lambda path: harness.api.send("PATCH", path, patch))
    return await observe(harness, due, len(names))


async def launch_with_bare_client(harness: Harness, names: Sequence[str]) -> LaunchTimes:
    """Time a client that only creates pods. Their bodies are built beforehand, and no operator is running."""
    pods: list[Json] = []

    async def prepare(name: str) -> None:
        owner = json.loads(await harness.api.create(objects.job(harness.namespace, name)))
        pods.append(objects.pod_as_from_rota(owner, math.floor(time.time())))

    await for_each(names, prepare)
    await harness.wait_until_idle()
    async with Api(harness.box.kubeconfig) as bare:
        return await observe(harness, time.time() + 1, len(pods), lambda: bare.create_all(pods))


def _due_time_after_setup(began: float) -> int:
    """Return a due time that leaves room for a second setup step as long as the first, with a margin."""
    return math.ceil(time.time() + 1.5 * (time.time() - began) + 1)
