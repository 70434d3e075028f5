"""A run never succeeds without the report and the outputs that it should have given."""

import json

import pytest

from tests.flows.driving import Cycle, flow
from tests.support.cases import case
from tests.support.objects import job, run, unplaced_job, variables
from tests.support.waiting import eventually

ANY = {"I": 1, "S": "x", "A": [1, "b"], "F": 0.35, "B": True, "N": None, "O": {"k": [1.5]}, "T": "[1]"}


def report(space, name, message, job_name="work"):
    space.apply(run(name, job_name))
    space.end_pod(space.pod_of(name), 0, message if isinstance(message, str) else json.dumps(message))
    return space.finished(name)


@pytest.mark.node
def test_a_decimal_output_does_not_hide_the_errors_beside_it(space):
    space.apply(*case("decimal-output"))
    for name, ratio in (("quality-whole", 1), ("quality-decimal", 0.35)):
        inspect, publish = space.finished(name, "jobflowruns")["tasks"]
        assert (inspect["reason"], inspect["outputs"]["BAD_RATIO"]) == ("ErrorsReported", ratio)
        assert publish["phase"] == "Waiting"


def test_an_output_is_any_json_value_and_arrays_are_still_shown_as_text(space, rota):
    space.apply(unplaced_job("work"))
    shown = ANY | {"A": '[1,"b"]'}
    assert report(space, "r", {"outputs": ANY})["outputs"] == shown
    assert rota.json("history work")["items"][0]["outputs"] == shown
    assert "B=true" in rota("status r").stdout


def test_outputs_keep_their_types_in_arrays_of_items_and_in_a_skip(space, rota):
    each = {"name": "each", "jobName": "work", "forEach": {"items": ["a", "b"]}, "next": ["use"]}
    use = {"name": "use", "jobName": "work", "parameters": {"ITEM": " ".join(f"{{{name}}}" for name in ANY)}}
    space.apply(unplaced_job("work", parameters=[{"name": "ITEM"}]), flow("f", each, use))
    cycle = Cycle.start(space, "c", "f")
    cycle.play("each", outputs=ANY)
    cycle.play("each", 1)
    cycle.finished()
    rota("""flow skip c each --item 1 --set I=0 --set S=007 --set F=1.5 --set B=false --set 'T="0"'""")

    assert cycle.play("use")["ITEM"].split() == [
        "[1,0]",
        '["x","007"]',
        '[[1,"b"],null]',
        "[0.35,1.5]",
        "[true,false]",
        "[null,null]",
        '[{"k":[1.5]},null]',
        '["[1]","0"]',
    ]
    with pytest.raises(Exception, match="can only be appended"):
        cycle.set(actions=[space.get("jobflowruns", "c")["spec"]["actions"][0] | {"reason": "other"}])


def test_a_malformed_report_fails_the_attempt_and_plain_text_does_not(space, rota):
    space.apply(unplaced_job("work"))
    status = report(space, "broken", '{"outputs": {"ROWS": 12,}}')
    assert (status["phase"], status["reason"]) == ("Failed", "InvalidReport")
    assert "trailing comma" in status["message"]
    assert "(InvalidReport)" in rota("why broken").stdout

    status = report(space, "text", "all done")
    assert (status["phase"], status["message"]) == ("Succeeded", "all done")


@pytest.mark.node
def test_a_report_that_the_kubelet_has_cut_fails_the_attempt(space):
    space.apply(*case("report-cut-by-containers"))
    listing = space.finished("cut-1", "jobflowruns")["tasks"][0]
    assert listing["reason"] == "InvalidReport"
    assert "3072 bytes" in listing["message"]


@pytest.mark.node
def test_a_report_over_4096_bytes_fails_and_a_long_text_does_not(space):
    too_long = """echo "{\\"outputs\\":{\\"A\\":\\"`seq -s x 2000`\\"}}" > /dev/termination-log"""
    space.apply(job("report", too_long), job("text", "seq 2000 | sed 's/^/line /' > /dev/termination-log"))
    space.apply(run("report", "report"), run("text", "text"))
    assert space.finished("report")["reason"] == "InvalidReport"
    assert space.finished("text")["phase"] == "Succeeded"


def test_a_declared_output_that_is_missing_or_has_the_wrong_type_fails_the_run(space):
    space.apply(unplaced_job("work", outputs=[{"name": "ROWS", "type": "Integer"}]))
    assert report(space, "good", {"outputs": {"ROWS": 1, "OTHER": "x"}})["outputs"] == {
        "ROWS": 1,
        "OTHER": "x",
    }
    for name, outputs, words in (("missing", {}, "did not give"), ("wrong", {"ROWS": "1"}, "not an Integer")):
        status = report(space, name, {"outputs": outputs})
        assert (status["phase"], status["reason"]) == ("Failed", "InvalidOutputs")
        assert "ROWS" in status["message"]
        assert words in status["message"]


def test_an_inline_template_declares_outputs_too(space):
    template = unplaced_job("any")["spec"]["template"]
    space.apply(
        flow("f", {"name": "count", "template": template, "outputs": [{"name": "ROWS", "type": "Json"}]})
    )
    cycle = Cycle.start(space, "c", "f")
    cycle.play("count")
    assert cycle.task("count", phase="Failed")["reason"] == "InvalidOutputs"


def test_shards_that_disagree_give_no_single_value(space):
    count = {"name": "count", "jobName": "sharded", "next": ["total", "each"]}
    total = {"name": "total", "jobName": "work"}
    each = {"name": "each", "jobName": "work", "parameters": {"ROWS": "{ROWS_BY_SHARD} {DAY}"}}
    space.apply(unplaced_job("sharded", shards={"count": 2}), flow("f", count, total, each))
    space.apply(unplaced_job("work", parameters=[{"name": "ROWS", "default": "0"}]))
    cycle = Cycle.start(space, "c", "f")
    for shard in (0, 1):
        pod = cycle.pod("count", ROTA_SHARD_INDEX=str(shard))
        space.end_pod(pod, 0, json.dumps({"outputs": {"ROWS": 10 + shard, "DAY": "Mon"}}))

    assert "ROWS" not in cycle.task("count", phase="Succeeded")["outputs"]
    assert "ROWS_BY_SHARD" in cycle.task("total", phase="Failed")["message"]
    assert cycle.play("each")["ROWS"] == "[10,11] Mon"


@pytest.mark.parametrize("field", ["parameters", "group"])
def test_a_value_that_a_shell_would_run_is_refused(space, rota, field):
    main = {"name": "main", "image": "busybox:1.37", "command": ["sh", "-c", "echo $(REGION) $(ROTA_GROUP)"]}
    space.apply(unplaced_job("work", pod={"containers": [main]}, parameters=[{"name": "REGION"}]))
    attack = "eu; touch /tmp/x"
    space.apply(run("bad", "work", **{field: {"REGION": attack} if field == "parameters" else attack}))
    space.apply(run("good", "work", parameters={"REGION": "eu-west 1"}))

    status = space.finished("bad")
    assert status["reason"] == "InvalidParameters"
    assert ('"$REGION"' if field == "parameters" else '"$ROTA_GROUP"') in status["message"]
    assert [variables(pod)["ROTA_RUN"] for pod in eventually(space.pods)] == ["good"]
    assert '"$REGION"' in rota(f"run work -p 'REGION={attack}'", exits=1).stderr
