"""Upgrades from each earlier release to this one, a replica at a time, with work in every state."""

import signal
from datetime import datetime, timedelta

import pytest

from rota.store.migrate import migrations
from tests.flows.driving import Cycle, flow
from tests.flows.simulation import task
from tests.gateway.requests import trigger
from tests.read_api.callers import EVERYTHING, account, ask
from tests.support import releases
from tests.support.database import column
from tests.support.objects import UNTIL_TOLD, instant, job, run, schedule, unplaced_job, variables
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

ANY_NUMBER = {"policy": "Allow"}


@pytest.fixture
def first_release(tmp_path):
    return releases.operator_settings(releases.unpack(releases.FIRST_RELEASE, tmp_path / "release"))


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


def test_a_rolling_upgrade_loses_nothing_and_never_has_two_leaders(bare, first_release):
    space = bare
    space.expected_errors += ["cached plan must not change result type", "run a newer one"]
    old_leader = space.start_operator(**first_release)
    old_standby = space.start_operator(until="Standing by", **first_release)
    assert space.db.schema_version() == 1
    pods, token = space.watch_pods(), account(space, "reader", EVERYTHING)

    space.apply(job("done", "echo history; exit 3"), run("done", "done"))
    space.apply(job("long", UNTIL_TOLD), run("running", "long"), run("queued", "long"))
    space.apply(unplaced_job("tick", concurrency=ANY_NUMBER), schedule("often", "tick", every="1s"))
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
    space.db.stored_log(space.finished("done")["podName"])
    history_paths = ("runs/done", "runs/done/log", "runs/done/messages")
    history = [read_api(space, old_leader, token, path) for path in history_paths]

    # The first new replica migrates the database, and the old leader goes on working on the new schema.
    first_new = space.start_operator(until="Standing by", gate_image="gate")
    assert space.db.schema_version() == len(migrations())
    wait_for_more_ticks(pods)
    space.apply(job("during", "true"), run("during", "during"))
    assert space.finished("during")["phase"] == "Succeeded"
    space.apply(unplaced_job("newer", lostNodeTimeout="1m"))
    space.ready("jobs", "newer", "InvalidSpec")
    space.apply(unplaced_job("early"), schedule("early", "early", at=instant(1800), prestart="1h"))
    space.ready("jobschedules", "early", "InvalidSpec")
    space.end_pod(space.pod_of("a1"))
    space.pod_of("a2")
    assert (len(old_leader.entries("Leading")), first_new.entries("Leading")) == (1, [])

    # The old standby wins the Lease and exits on the newer schema, and then the new replica takes over.
    first_new.process.send_signal(signal.SIGSTOP)
    assert old_leader.stop() == 0
    assert old_standby.process.wait(60) != 0
    first_new.process.send_signal(signal.SIGCONT)
    first_new.wait_for("Leading")
    second_new = space.start_operator(until="Standing by")
    wait_for_more_ticks(pods)

    space.ready("jobs", "newer")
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

    times = tick_times(pods)
    assert times == [times[0] + timedelta(seconds=index) for index in range(len(times))]
    names = [pod["metadata"]["name"] for pod in pods.created]
    assert len(names) == len(set(names))
    # Each replica that led did so in a term of its own, and the second began only after the first had exited.
    terms = [[entry["term"] for entry in operator.entries("Leading")] for operator in space.operators]
    assert terms == [[1], [], [2], []]


def test_what_the_second_release_stored_keeps_its_meaning(bare, tmp_path):
    space = bare
    space.expected_errors.append("cached plan must not change result type")
    second_release = releases.operator_settings(
        releases.unpack(releases.SECOND_RELEASE, tmp_path / "release")
    )
    old = space.start_operator(**second_release)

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

    new = space.start_operator(until="Standing by")
    assert old.stop() == 0
    new.wait_for("Leading")
    cycle.play("each", outputs={"FILES": ["b.csv"]})
    assert cycle.play("total")["ALL"] == '[["a.csv"],["b.csv"]]'
    after_upgrade = play("next", "export", 3, scheduledTime="2026-01-01T00:00:00Z", scheduleName="us")
    assert after_upgrade["ROTA_LAST_SUCCESS_TIME"] == "2025-01-01T00:00:00Z"
    eventually(lambda: len(space.list("pods", "rota.dev/job=follow")) == 1)

    assert new.stop() == 0
    space.start_operator(**second_release)
    assert play("after-rollback", "export")["ROTA_LAST_SUCCESS_TIME"] == "2026-01-01T00:00:00Z"
