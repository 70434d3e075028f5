"""Tests what the CLI shows of pools, priorities and places in line."""

import yaml

from tests.support.objects import pool, run, unplaced_job


def test_queue_why_and_prioritize(space, rota):
    uses = {"pools": [{"name": "db"}], "concurrency": {"limit": 5}}
    space.apply(pool("db", limit=1), unplaced_job("report", **uses), unplaced_job("export", **uses))
    space.apply(run("holder", "export"))
    holder = space.pod_of("holder")
    for name, job in (("other", "export"), ("routine", "report")):
        space.apply(run(name, job))
        space.wait("jobruns", name, reason="WaitingForPool")
    rota("run report --name urgent --priority 5")
    space.wait("jobpools", "db", waiting=3)

    queue = rota.json("queue report")
    assert [(item["name"], item["priority"], item["ahead"]) for item in queue["items"]] == [
        ("routine", 0, 1),
        ("urgent", 5, 0),
    ]
    assert [(group["head"], group["priority"]) for group in queue["groups"]] == [
        ("urgent", 5),
        ("routine", 0),
    ]
    assert [(one["name"], one["inUse"], one["waiting"], one["slots"]) for one in queue["pools"]] == [
        ("db", 1, 3, 1)
    ]
    assert [f"{space.name}/db", "1/1", "3"] in [row[:3] for row in rota.rows("queue")]
    assert f"It is next in the pool {space.name}/db" in rota("why urgent").stdout
    assert "1 of 1 slot in use" in rota("why report").stdout
    assert "3 runs waiting" in rota("why pool/db").stdout

    assert rota("prioritize urgent -1").stdout == "jobrun/urgent has the priority -1\n"
    space.wait("jobruns", "urgent", priority=-1)
    assert "behind about 2 runs" in rota("why urgent").stdout
    assert "priority" in rota("prioritize urgent 9999999999", exits=1).stderr
    space.end_pod(holder)
    space.finished("holder")
    assert "had finished already" in rota("prioritize holder 1").stdout


def test_validate_checks_a_job_against_its_pools(offline, tmp_path):
    def validate(*bodies, exits):
        (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(bodies))
        return offline(f"validate -f {tmp_path / 'all.yaml'}", exits=exits).stderr

    job = unplaced_job("work", pools=[{"name": "db", "slots": 3}])
    assert validate(job, pool("db", limit=3), exits=0) == ""
    assert 'note: the JobPool "default/db"' in validate(job, exits=0)
    assert "needs 3 slots" in validate(job, pool("db", limit=2), exits=1)
    assert "timeZone" in validate(pool("db", limit=2, timeZone="Mars/Olympus"), exits=1)
    assert "listed twice" in validate(unplaced_job("work", pools=[{"name": "db"}] * 2), exits=1)
