"""Tests how a resource is divided between its owners."""

import asyncio
import random
from collections import Counter
from dataclasses import replace

import pytest

from rota.web.shares import Limit, OverLimitError, Shares

LIMIT = Limit(name="readers", message="busy", total=3, per_owner=2, waiting_per_owner=50, wait_seconds=60)


async def test_owners_take_turns_however_many_requests_each_has():
    shares, order = Shares(replace(LIMIT, total=1)), []

    async def use(owner):
        async with shares.place(owner):
            order.append(owner)
            await asyncio.sleep(0)

    await asyncio.gather(*map(use, "aaaaaabbc"))
    assert "".join(order) == "abcabaaaa"


async def test_a_request_is_refused_if_its_queue_is_full_or_its_wait_is_over():
    full, slow = Shares(replace(LIMIT, waiting_per_owner=1)), Shares(replace(LIMIT, wait_seconds=0.01))

    async def use(shares, owner):
        async with shares.place(owner):
            return owner

    async with full.place("a"), full.place("a"), slow.place("a"), slow.place("a"):
        waiting = asyncio.create_task(use(full, "a"))
        await asyncio.sleep(0)
        for shares in (full, slow):
            with pytest.raises(OverLimitError, match="busy"):
                await use(shares, "a")
            assert await use(shares, "b") == "b"
    assert await waiting == "a"


@pytest.mark.parametrize("seed", range(10))
async def test_no_limit_is_exceeded_and_no_place_is_lost_when_requests_are_cancelled(seed):
    shares, generator, in_use = Shares(LIMIT), random.Random(seed), Counter()

    async def use(owner):
        async with shares.place(owner):
            in_use[owner] += 1
            try:
                assert in_use[owner] <= 2 and in_use.total() <= 3
                for _ in range(generator.randrange(4)):
                    await asyncio.sleep(0)
            finally:
                in_use[owner] -= 1

    tasks = [asyncio.create_task(use(generator.choice("abc"))) for _ in range(60)]
    for task in generator.sample(tasks, 30):
        await asyncio.sleep(0)
        task.cancel()
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert not any(isinstance(result, Exception) for result in results)
    async with asyncio.timeout(5), shares.place("a"), shares.place("a"), shares.place("b"):
        pass
