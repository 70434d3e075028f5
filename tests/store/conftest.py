"""Gives a test a database that has the current schema."""

import asyncio

import pytest

from rota.store.migrate import migrate


@pytest.fixture
async def url(box):
    created = box.postgres.create_database()
    await asyncio.gather(*(migrate(created) for _ in range(3)))
    return created
