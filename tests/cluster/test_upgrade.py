"""Upgrades from each earlier release to this one, a replica at a time, with work in every state."""

from datetime import datetime, timedelta

import pytest

from rota.store.migrate import migrations
from sandbox import releases
from tests.flows.driving import Cycle, flow
from tests.flows.simulation import task
from tests.gateway.requests import trigger
from tests.read_api.callers import EVERYTHING, account, ask
from tests.support.database import column
from tests.support.forking import ForkedOperator
from tests.support.objects import UNTIL_TOLD, instant, job, resource, run, schedule, unplaced_job, variables
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

ANY_NUMBER = {"policy": "Allow"}


# An earlier leader's prepared statements fail once after a migration has added a column. After the last migration,
# whatever an earlier replica still tries fails, until it exits.
ERRORS_OF_EARLIER_REPLICAS = ["cached plan must not change result type", "does not exist", "run a newer one"]
SCHEMA_VERSIONS = {releases.FIRST_RELEASE: 1, releases.SECOND_RELEASE: 11}
LAST_SCHEMA_FOR_EARLIER_RELEASES = 14


@pytest.fixture(params=SCHEMA_VERSIONS)
def release(request):
    return request.param


@pytest.fixture
def earlier(bare, release, tmp_path):
    """The arguments for `start_operator` that run the earlier release."""
    yield releases.operator_settings(releases.unpack(release, tmp_path / "release"))
    new_replicas = [operator for operator in bare.operators if isinstance(operator, ForkedOperator)]
    errors = [entry for new in new_replicas for entry in new.entries() if entry["level"] == "error"]
    assert errors == []
    bare.expected_errors += ERRORS_OF_EARLIER_REPLICAS


def read_api(space, operator, token, path):
    status, answer = ask(f"{operator.url}/api/v1/namespaces/{space.name}/{path}", token)
    assert status == 200, answer
    return answer


def has_all_of(answer, earlier):
    """A later release may add fields to an answer."""
    if isinstance(earlier, dict):
        return all(name in answer and has_all_of(answer[name], value) for name, value in earlier.items())
    if isinstance(earlier, list):
        return len(answer) == len(earlier) and all(map(has_all_of, answer, earlier))
    return answer == earlier


def tick_times(pods):
    ticks = (variables(pod) for pod in list(pods.created))
    return sorted(
        datetime.fromisoformat(tick["ROTA_SCHEDULED_TIME"]) for tick in ticks if tick["ROTA_JOB"] == "tick"
    )


def wait_for_more_ticks(pods):
    target = len(tick_times(pods)) + 3
    eventually(lambda: len(tick_times(pods)) >= target)


def start_ticking(space):
    space.apply(unplaced_job("tick", concurrency=ANY_NUMBER), schedule("often", "tick", every="1s"))


def assert_each_tick_fired_once(pods):
    times = tick_times(pods)
    assert times == [times[0] + timedelta(seconds=index) for index in range(len(times))]
    names = [pod["metadata"]["name"] for pod in pods.created]
    assert len(names) == len(set(names))


def test_a_rolling_upgrade_loses_nothing_and_never_has_two_leaders(bare, release, earlier):
    space = bare
    old_leader = space.start_operator(**earlier)
    old_standby = space.start_operator(until="Standing by", **earlier)
    assert space.db.schema_version() == SCHEMA_VERSIONS[release]
    pods, token = space.watch_pods(), account(space, "reader", EVERYTHING)

    space.apply(job("done", "echo history; exit 3"), run("done", "done"))
    space.apply(job("long", UNTIL_TOLD), run("running", "long"), run("queued", "long"))
    start_ticking(space)
    space.apply(unplaced_job("work", concurrency=ANY_NUMBER), flow("f", task("a", "b"), task("b")))
    space.apply(unplaced_job("retrying", retry={"limit": 1, "backoff": "1h"}))
    space.apply(schedule("retrying", "retrying", every="1s"))
    space.end_pod(eventually(lambda: space.list("pods", "rota.dev/job=retrying"))[0], 1)
    space.apply(unplaced_job("grouped"))
    for name in ("a1", "a2", "a3", "b1", "b2", "c1"):
        space.apply(run(name, "grouped", group=name[0]))
        space.wait("jobruns", name, phase="Queued" if name != "a1" else "Starting")
    cycle = Cycle.start(space, "c", "f")
    cycle.play("a")
    running_pod = space.running("running")
    space.finished("done")
    eventually(lambda: read_api(space, old_leader, token, "runs/done")["attempts"][0]["logStored"])
    history_paths = ("runs/done", "runs/done/log", "runs/done/messages")
    history = [read_api(space, old_leader, token, path) for path in history_paths]

    # The replica that migrates takes the lead, although nobody has stopped the old leader.
    first_new = space.start_operator(gate_image="gate")
    assert space.db.schema_version() == len(migrations())
    assert old_leader.process.wait(60) != 0
    assert "run a newer one" in old_leader.log.read_text()
    wait_for_more_ticks(pods)
    assert space.db.miscounted() == []
    space.apply(job("during", "true"), run("during", "during"))
    assert space.finished("during")["phase"] == "Succeeded"
    space.apply(unplaced_job("early"), schedule("early", "early", at=instant(1800), prestart="1h"))
    space.end_pod(space.pod_of("a1"))
    space.pod_of("a2")

    # An old standby that wins the Lease exits without beginning a term.
    assert first_new.stop() == 0
    assert old_standby.process.wait(60) != 0
    second_new = space.start_operator(gate_image="gate")
    wait_for_more_ticks(pods)

    space.wait("jobschedules", "early", lambda status: status.get("prestart", {}).get("pods") == 1)
    assert space.get("pods", running_pod["metadata"]["name"])["status"]["phase"] == "Running"
    space.patch("jobruns", "running", spec={"stop": "Graceful"})
    assert space.finished("running")["reason"] == "StoppedBySignal"
    space.running("queued")
    # The groups go on in the order in which the old leader left them.
    for name in ("a2", "b1", "c1", "a3", "b2"):
        space.end_pod(space.pod_of(name))
    cycle.play("b")
    cycle.wait(phase="Succeeded")
    assert column(space.db.jobs(name="retrying"), "retrying_ticks") == [1]
    for path, before in zip(history_paths, history, strict=True):
        assert has_all_of(read_api(space, second_new, token, path), before)

    assert_each_tick_fired_once(pods)
    # The last migration takes a term of its own, to end the old leader's.
    terms = [[entry["term"] for entry in operator.entries("Leading")] for operator in space.operators]
    assert terms == [[1], [], [3], [4]]


def test_an_upgrade_waits_for_its_checks_and_its_dump_and_is_resumed(bare, release, earlier):
    space = bare
    old = space.start_operator(**earlier)
    pods = space.watch_pods()
    start_ticking(space)
    wait_for_more_ticks(pods)

    # Only the sessions that begin from now on see the wrong clock, so the old leader does not.
    space.db.shift_clock(120)
    new = space.start_operator(until="The installation has a mistake", dump_before_upgrade="true")
    wait_for_more_ticks(pods)
    assert space.db.schema_version() == SCHEMA_VERSIONS[release]
    assert not space.db.is_dump_requested()

    space.db.shift_clock(0)
    eventually(space.db.is_dump_requested)
    wait_for_more_ticks(pods)
    assert space.db.schema_version() == SCHEMA_VERSIONS[release]

    # The last migration fails at its very end, and the replica dies.
    with space.db.refusing("schema_versions", f"NEW.version = {len(migrations())}"):
        space.db.confirm_dump()
        eventually(lambda: "refused by the test" in new.log.read_text())
        new.kill()
    wait_for_more_ticks(pods)
    assert space.db.schema_version() == LAST_SCHEMA_FOR_EARLIER_RELEASES
    assert old.process.poll() is None

    space.start_operator(dump_before_upgrade="true")
    assert space.db.schema_version() == len(migrations())
    assert not space.db.is_dump_requested()
    wait_for_more_ticks(pods)
    assert_each_tick_fired_once(pods)


@pytest.mark.parametrize("release", [releases.SECOND_RELEASE])
def test_what_the_second_release_stored_keeps_its_meaning(bare, earlier):
    space = bare
    space.start_operator(**earlier)

    def play(name, job_name, exit_code=0, **spec):
        space.apply(run(name, job_name, **spec))
        space.end_pod(pod := space.pod_of(name), exit_code)
        space.finished(name)
        return variables(pod)

    space.apply(unplaced_job("export", outcome={"warningExitCodes": [3]}), unplaced_job("follow"))
    space.apply(schedule("us", "export", cron="@yearly"), trigger("t", "follow", after={"jobName": "export"}))
    space.ready("jobtriggers", "t")
    play("us-backfill-20250101-000000", "export", 3, scheduledTime="2025-01-01T00:00:00Z")
    play("by-hand", "export", 3, scheduledTime="2025-06-01T00:00:00Z")
    each = task("each", "total", forEach={"items": ["a", "b"]})
    space.apply(unplaced_job("work", parameters=[{"name": "ALL"}]))
    space.apply(flow("f", each, task("total", parameters={"ALL": "{FILES}"})))
    cycle = Cycle.start(space, "c", "f")
    cycle.play("each", outputs={"FILES": ["a.csv"]})
    cycle.pod("each", ROTA_ITEM_INDEX="1")

    space.apply(resource("JobPool", "one", {"limit": 1}))
    space.apply(unplaced_job("pooled", pools=[{"name": "one"}], concurrency={"limit": 5}))
    for name, priority in (("holder", 0), ("low", 0), ("high", 5)):
        space.apply(run(name, "pooled", priority=priority))
        space.wait("jobruns", name, phase="Starting" if name == "holder" else "Queued")

    space.start_operator()
    space.wait("jobs", "pooled", running=1, queued=2)
    for name in ("holder", "high", "low"):
        pod = space.pod_of(name)
        assert column(space.db.runs(job_name="pooled", phase="Starting"), "name") == [name]
        space.end_pod(pod)
    cycle.play("each", outputs={"FILES": ["b.csv"]})
    assert cycle.play("total")["ALL"] == '[["a.csv"],["b.csv"]]'
    after_upgrade = play("next", "export", 3, scheduledTime="2026-01-01T00:00:00Z", scheduleName="us")
    assert after_upgrade["ROTA_LAST_SUCCESS_TIME"] == "2025-01-01T00:00:00Z"
    eventually(lambda: len(space.list("pods", "rota.dev/job=follow")) == 1)
