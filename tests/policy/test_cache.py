"""Tests the cache of objects without a cluster."""

from itertools import count

from cachetools import TTLCache

from rota.kube.cache import Cache
from tests.support import models


def test_deleted_objects_can_be_copied_while_they_expire():
    for lifetime in range(1, 60):
        store = Cache().pods
        store.recently_deleted = TTLCache(maxsize=10, ttl=lifetime, timer=count().__next__)
        for number in range(10):
            store.observe(last := models.pod(name=f"p{number}"), gone=True)

        copied = store.copy_of_deleted()

        assert lifetime < 5 or last.key in copied
