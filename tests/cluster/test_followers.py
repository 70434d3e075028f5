"""What a run that an `after` trigger starts inherits, and when such a trigger must start nothing."""

import yaml

from rota.policy.flows.naming import job_of
from rota.resources.task import Task
from tests.flows.driving import Cycle, flow
from tests.gateway.requests import trigger
from tests.support.cases import case
from tests.support.cli import Cli
from tests.support.objects import run, unplaced_job, variables
from tests.support.waiting import eventually

TEMPLATE = unplaced_job("any")["spec"]["template"]


def pods_of(space, job, count=1):
    return eventually(lambda: len(pods := space.list("pods", f"rota.dev/job={job}")) == count and pods)


def test_a_follower_works_on_the_day_and_with_the_values_of_the_run_before_it(space, rota):
    extract, load, *triggers = case("after-trigger-date")
    extract["spec"] |= {"template": TEMPLATE, "outcome": {"warningExitCodes": [3]}}
    load["spec"] |= {"template": TEMPLATE, "timeZone": "UTC", "concurrency": {"limit": 2}}
    space.apply(extract, load, *triggers)
    space.ready("jobtriggers", "pass-region")
    rota("run extract --name old --scheduled-time 2026-12-10T02:00:00+09:00")
    pod = space.pod_of("old")
    space.patch("jobs", "extract", spec={"parameters": [{"name": "REGION", "default": "us"}]})
    space.ready("jobs", "extract")
    space.end_pod(pod, 3)

    followers = [variables(pod) for pod in pods_of(space, "load", 2)]
    assert {values["ROTA_SCHEDULED_DATE"] for values in followers} == {"2026-12-10"}
    assert {values["ROTA_SCHEDULED_TIME"] for values in followers} == {"2026-12-09T17:00:00Z"}
    assert {values.get("REGION") for values in followers} == {"eu", None}


def test_the_event_of_a_cycle_has_its_date_and_its_expanded_defaults(space):
    day = {"name": "FOLDER", "default": "in/{ScheduledDate}"}
    space.apply(flow("f", {"name": "a", "template": TEMPLATE}, parameters=[day]))
    space.apply(unplaced_job("next", parameters=[{"name": "A"}]))
    text = "body.parameters.FOLDER + ' ' + body.scheduledDate"
    space.apply(trigger("t", "next", after={"flowName": "f"}, parameters={"A": text}))
    space.ready("jobtriggers", "t")
    Cycle.start(space, "c", "f", scheduledDate="2026-05-04").play("a")

    assert variables(pods_of(space, "next")[0])["A"] == "in/2026-05-04 2026-05-04"


def test_a_trigger_on_an_inline_task_does_not_start_its_own_flow(space):
    space.apply(flow("f", {"name": "a", "template": TEMPLATE}), unplaced_job("other"))
    cycle = Cycle.start(space, "c", "f")
    after = {"jobName": variables(cycle.pod("a"))["ROTA_JOB"]}
    space.apply(trigger("loop", flowName="f", after=after), trigger("fine", "other", after=after))
    assert "loop" in space.ready("jobtriggers", "loop", "InvalidSpec")["message"]
    space.ready("jobtriggers", "fine")
    cycle.play("a")

    space.wait("jobtriggers", "loop", lambda status: status.get("counts") == {"refused": 1})
    pods_of(space, "other")
    assert len(space.list("jobflowruns")) == 1


def test_a_trigger_starts_nothing_until_it_is_ready(space):
    space.apply(unplaced_job("first"), trigger("t", "second", after={"jobName": "first"}))
    space.ready("jobtriggers", "t", "JobNotFound")
    space.apply(run("r", "first"))
    space.end_pod(space.pod_of("r"))
    space.wait("jobtriggers", "t", lambda status: "lastRefusal" in status)
    assert len(space.list("jobruns")) == 1

    space.apply(unplaced_job("second"))
    pods_of(space, "second")


def test_validate_finds_loops_of_triggers_and_of_waits(tmp_path):
    def problems(*objects):
        (path := tmp_path / "objects.yaml").write_text(yaml.safe_dump_all(objects))
        return Cli()(f"validate {path}", exits=None).stderr

    inline = flow("f", {"name": "a", "template": TEMPLATE})
    job = job_of("f", Task(name="a", template=TEMPLATE))
    assert f"loop: {job} -> f -> {job}" in problems(
        inline, trigger("t", flowName="f", after={"jobName": job})
    )
    there, back = trigger("there", "b", after={"jobName": "a"}), trigger("back", "a", after={"jobName": "b"})
    assert "loop: b -> a -> b" in problems(there, back)

    def waiting(name, other):
        return flow(name, {"name": "wait", "waitFor": {"flowName": other}})

    assert "wait for itself: a -> a" in problems(waiting("a", "a"))
    assert "wait for itself: a -> b -> a" in problems(waiting("a", "b"), waiting("b", "a"))
    assert "itself" not in problems(waiting("a", "b"), inline)


def test_validate_names_a_flow_that_may_use_an_undeclared_output_of_items(tmp_path):
    (path := tmp_path / "flow.yaml").write_text(yaml.safe_dump_all(objects := case("missing-output")))
    assert "task upload uses BUCKET" in Cli()(f"validate {path}").stderr

    objects[0]["spec"]["tasks"][1]["outputs"] = [{"name": "BUCKET"}]
    path.write_text(yaml.safe_dump_all(objects))
    assert Cli()(f"validate {path}").stderr == ""
