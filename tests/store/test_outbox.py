"""Tests the bound on the notifications that one namespace can have waiting."""

from datetime import timedelta

from rota.model.outbox_entry import OutboxEntry
from rota.store import outbox
from tests.store.terms import sql, term


async def test_only_the_oldest_notifications_of_a_namespace_that_has_too_many_are_dropped(url):
    async with term(url) as leader, leader.transaction() as tx:
        entries = [
            OutboxEntry(
                id=f"{namespace}-{receiver}-{age}",
                receiver=receiver,
                event="Failed",
                time=tx.now - timedelta(seconds=age),
                namespace=namespace,
                kind="Job",
                name="work",
                data={},
                send_at=tx.now,
            )
            for namespace, receiver, ages in (
                ("a", "chat", [1, 2, 3, 4]),
                ("a", "mail", [8]),
                ("b", "chat", [9]),
            )
            for age in ages
        ]
        await outbox.add(tx, entries)

        assert await outbox.drop_oldest(tx, keep=2, limit=10) == ["chat", "chat"]

    assert {row[0] for row in sql(url, "SELECT id FROM outbox")} == {
        "a-chat-1",
        "a-chat-2",
        "a-mail-8",
        "b-chat-9",
    }
