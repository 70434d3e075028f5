"""Measures the time from a POST to the gateway until the run's pod exists."""

import asyncio
import hashlib
import time

import aiohttp

from benchmarks import objects
from benchmarks.api import next_events
from benchmarks.cpu import Usage
from benchmarks.harness import Harness
from benchmarks.results import delay_figures
from sandbox.gateway_process import GatewayProcess, account_kubeconfig

_TOKEN = "the-token"
_EVENTS, _FLOODERS, _PAUSE_SECONDS = 30, 100, 0.3


async def post_to_pod(harness: Harness) -> None:
    """One event at a time, alone and during a flood of bad tokens on another trigger."""
    namespace = harness.namespace
    kubeconfig = account_kubeconfig(harness.box, namespace, harness.scratch / "gateway")
    await harness.api.create(objects.job(namespace, "handle", concurrency={"policy": "Allow"}))
    for name in ("measured", "flooded"):
        spec = {
            "jobName": "handle",
            "key": "body.id",
            "http": {"tokenSha256": hashlib.sha256(_TOKEN.encode()).hexdigest()},
        }
        await harness.api.create(objects.resource("JobTrigger", namespace, name, spec))
    async with harness.rota() as rota:
        await rota.wait_until_synced(jobs=1)
        log = harness.scratch / "gateway.log"
        with GatewayProcess(
            log, kubeconfig=kubeconfig, server=rota.process.url, watch_namespaces=namespace
        ) as gateway:
            url = f"{gateway.until_ready().url}/hooks/{namespace}/"
            async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
                for _ in range(harness.rounds):
                    await _measure(harness, session, "alone", flooders=0)
                    await _measure(harness, session, "flooded", flooders=_FLOODERS)


async def _measure(harness: Harness, session: aiohttp.ClientSession, case: str, *, flooders: int) -> None:
    refused = 0

    async def post(trigger: str, token: str) -> int:
        headers = {"Authorization": f"Bearer {token}"}
        async with session.post(trigger, json={"id": str(time.time())}, headers=headers) as response:
            await response.read()
            return response.status

    async def flood() -> None:
        nonlocal refused
        while await post("flooded", "wrong") == 401:
            refused += 1

    floods = [asyncio.create_task(flood()) for _ in range(flooders)]
    delays, before, began = [], Usage.so_far(), time.time()
    try:
        async with harness.api.watch(harness.path("pods")) as seen:
            for _ in range(harness.scaled(_EVENTS)):
                await asyncio.sleep(_PAUSE_SECONDS)
                sent = time.time()
                if (status := await post("measured", _TOKEN)) != 202:
                    raise RuntimeError(f"the gateway answered {status}")
                (pod,) = await next_events(seen, 1)
                delays.append(pod.time - sent)
    finally:
        for task in floods:
            task.cancel()
    rate = refused / (time.time() - began)
    harness.record.add(
        case, Usage.so_far().since(before), **delay_figures(delays), bad_tokens_per_second=rate
    )
