"""Measures the time from the end of a task to the pod of the next task."""

import asyncio
import time

from benchmarks import objects
from benchmarks.api import next_events
from benchmarks.cpu import Usage
from benchmarks.harness import Harness
from benchmarks.results import delay_figures
from sandbox.client import Json

_STEPS, _REST_SECONDS = 20, 0.3


async def flow_steps(harness: Harness) -> None:
    """Time the last twenty steps of a chain of tasks, in a flow of just those and in a flow of 1,000 tasks."""
    steps = harness.scaled(_STEPS)
    async with harness.rota() as rota:
        await harness.api.create(objects.job(harness.namespace, "task", concurrency={"policy": "Allow"}))
        for case, size in (("small", steps + 1), ("large", max(steps + 1, harness.scaled(1000)))):
            names = [f"task-{number}" for number in range(size)]
            tasks = [
                {"name": name, "jobName": "task", "next": names[index + 1 : index + 2]}
                for index, name in enumerate(names)
            ]
            await harness.api.create(objects.resource("JobFlow", harness.namespace, case, {"tasks": tasks}))
            await rota.wait_until_synced(jobs=2)
            for number in range(harness.rounds):
                spec: Json = {"flowName": case, "startAt": [names[-steps - 1]]}
                await _cycle(harness, case, f"{case}-{number}", spec, steps)
    await harness.wipe()


async def _cycle(harness: Harness, case: str, name: str, spec: Json, steps: int) -> None:
    delays, before = [], Usage.so_far()
    async with harness.api.watch(harness.path("pods")) as seen:
        await harness.api.create(objects.resource("JobFlowRun", harness.namespace, name, spec))
        (pod,) = await next_events(seen, 1)
        for _ in range(steps):
            await asyncio.sleep(_REST_SECONDS)
            ended = time.time()
            await harness.end_pod(pod.metadata["name"])
            (pod,) = await next_events(seen, 1)
            delays.append(pod.time - ended)
        await harness.end_pod(pod.metadata["name"])
    harness.record.add(case, Usage.so_far().since(before), **delay_figures(delays))
