"""What has changed since the last success, and what a run has run."""

import asyncio

from rota.store import specs
from rota.store.pool import Pool
from tests.flows.driving import Cycle, flow
from tests.on_call.playing import play
from tests.read_api.callers import HISTORY, account, ask
from tests.support.objects import container, unplaced_job
from tests.support.waiting import eventually


def export(level, **spec):
    main = container("true", image="busybox:$(TAG)", env=[{"name": "LEVEL", "value": level}])
    parameters = [{"name": "TAG", "default": "1.37"}, {"name": "DAY"}]
    return unplaced_job("export", pod={"containers": [main]}, parameters=parameters, **spec)


def purge_specs(space):
    async def purge():
        async with Pool(space.database_url) as pool, pool.transaction() as session:
            await specs.delete_unused(session)

    asyncio.run(purge())


def test_why_shows_only_the_differences_from_the_last_success(space, rota):
    space.apply(export("first", history={"keepSucceeded": 0}))
    play(space, "good", "export", image_id="busybox@sha256:aaa", parameters={"DAY": "Mon"})
    play(space, "flaky", "export", 1, image_id="busybox@sha256:aaa", parameters={"DAY": "Mon"})
    assert "Rota sees no change since the last success, good," in rota("why flaky").stdout

    space.apply(export("second", timeout="5m", description="has no effect"))
    space.ready("jobs", "export")
    play(space, "bad", "export", 1, image_id="busybox@sha256:bbb", parameters={"DAY": "Tue"})
    space.apply(export("third"))
    space.ready("jobs", "export")
    space.client.send("DELETE", space.path("pods"))
    eventually(lambda: space.db.count_finished_pods() == 0)
    purge_specs(space)

    (changed,) = [text for text in rota.json("why bad")["details"] if text.startswith("Changed since")]
    assert [line.strip() for line in changed.splitlines()[1:]] == [
        'template.spec.containers[main].env[LEVEL].value: "first" -> "second"',
        'timeout: (not set) -> "5m"',
        'imageDigest.main: "sha256:aaa" -> "sha256:bbb"',
        'parameters.DAY: "Mon" -> "Tue"',
    ]
    (main,) = rota.json("status good")["template"]["spec"]["containers"]
    assert (main["image"], main["env"][0]["value"]) == ("busybox:1.37", "first")

    url = f"{space.operator.url}/api/v1/namespaces/{space.name}/runs/bad"
    token = account(space, "reader", HISTORY)
    _, hidden = ask(f"{url}/changes", token)
    assert [change["field"] for change in hidden["items"]] == ["imageDigest.main", "parameters.DAY"]
    assert ask(f"{url}/template", token)[1] == {"unavailable": "you may not get jobs in this namespace"}


def test_a_failed_cycle_is_compared_with_the_last_successful_one(space, rota):
    task = {"name": "work", "jobName": "step"}
    space.apply(unplaced_job("step"), flow("nightly", task))
    good = Cycle.start(space, "good", "nightly")
    good.play("work")
    good.finished()
    space.apply(flow("nightly", task | {"timeout": "1h"}))
    space.ready("jobflows", "nightly")
    bad = Cycle.start(space, "bad", "nightly")
    bad.play("work", 1)
    bad.finished()

    assert 'tasks[work].timeout: (not set) -> "1h"' in rota("why bad").stdout
