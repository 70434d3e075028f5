"""Tests the order in which the leader's transactions get its connection."""

import asyncio

from rota.store.turn_lock import TurnLock, TurnPriority


async def test_high_priorities_go_first_but_not_for_ever_and_a_cancelled_one_loses_no_turn():
    lock, order = TurnLock(), []

    async def take(name):
        async with lock.held(TurnPriority.HIGH if name.isupper() else TurnPriority.LOW):
            order.append(name)
            await asyncio.sleep(0)
            assert order[-1] == name

    async with lock.held(TurnPriority.LOW):
        tasks = {name: asyncio.create_task(take(name)) for name in "abXYABCDE"}
        await asyncio.sleep(0)
        tasks.pop("X").cancel()
    # This one is cancelled after it has been given the lock.
    tasks.pop("Y").cancel()
    await asyncio.gather(*tasks.values())

    assert "".join(order) == "ABaCDEb"


async def test_each_priority_gives_every_fourth_of_its_turns_to_those_below_it():
    lock, order = TurnLock(), []

    async def take(priority):
        async with lock.held(priority):
            order.append(priority.name[0])

    async with lock.held(TurnPriority.LOW):
        tasks = [
            asyncio.create_task(take(priority)) for priority in reversed(TurnPriority) for _ in range(30)
        ]
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)

    assert "".join(order[:32]) == ("HHHM" * 3 + "HHHL") * 2


async def test_turns_from_before_a_lower_priority_do_not_count_as_in_a_row():
    lock, order = TurnLock(), []

    async def take(priority):
        async with lock.held(priority):
            order.append(priority.name[0])

    for urgent_turns in (2, 3):
        async with lock.held(TurnPriority.LOW):
            priorities = [TurnPriority.LOW, *[TurnPriority.HIGH] * urgent_turns]
            tasks = [asyncio.create_task(take(priority)) for priority in priorities]
            await asyncio.sleep(0)
        await asyncio.gather(*tasks)

    assert "".join(order) == "HHL" + "HHHL"
