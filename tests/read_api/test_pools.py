"""Tests that a namespace sees the totals of a shared pool, and nothing else of the other namespaces."""

import json

from tests.read_api.callers import HISTORY, account, ask
from tests.support.objects import pool, run, unplaced_job
from tests.support.space import Space


def test_a_tenant_sees_its_own_place_and_no_name_of_another(bare, tmp_path):
    tenant = Space(bare.box, tmp_path)
    operator = bare.start_operator(watch_namespaces=f"{bare.name},{tenant.name}")
    bare.apply(pool("db", limit=1, namespaces=[{"name": tenant.name, "limit": 1}]), pool("private", limit=1))
    bare.apply(unplaced_job("secret", pools=[{"name": "db"}]), run("secret-1", "secret"))
    bare.pod_of("secret-1")
    for name in ("db", "private"):
        tenant.apply(unplaced_job(name, pools=[{"name": name, "namespace": bare.name}]), run(name, name))
    tenant.wait("jobruns", "db", reason="WaitingForPool")
    tenant.wait("jobruns", "private", reason="PoolNotFound")
    token = account(tenant, "reader", HISTORY)

    def read(path, namespace=tenant.name):
        return ask(f"{operator.url}/api/v1/namespaces/{namespace}/{path}", token)

    (_, pools), (_, waiting) = read("pools"), read("runs/db")
    assert [(one["name"], one["inUse"], one["ownInUse"], one["ownWaiting"]) for one in pools["items"]] == [
        ("db", 1, 0, 1)
    ]
    assert (waiting["pool"], waiting["aheadInPool"]) == (f"{bare.name}/db", 0)
    assert "secret" not in json.dumps([pools, waiting, tenant.list("jobruns")])
    assert read("pools", bare.name)[0] == 403
    tenant.close()
