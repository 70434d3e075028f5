"""Follows a notification from the end of a run to its receiver, and a trace to the collector."""

import base64
import hmac

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from rota.resources.values import NotifyRule
from tests.cluster import notifying
from tests.cluster.notifying import play, tell, wait_until_all_is_sent
from tests.monitoring.inbox import SECRET
from tests.support.objects import instant, job, resource, run, schedule, unplaced_job, variables
from tests.support.waiting import eventually

inbox, start, space = notifying.inbox, notifying.start, notifying.space


@pytest.mark.node
def test_a_caller_is_told_the_result_with_outputs_and_the_end_of_the_log(space, inbox):
    # On a busy node, the runtime can drop what a container writes in its last instant.
    script = """seq 5000; echo "żółć $ID"; sleep 2
        echo '{"outputs": {"ROWS": 12}}' > /dev/termination-log; exit 3"""
    space.apply(
        job("report", script, parameters=[{"name": "ID"}], notify=tell("Failed", receiver="chat")),
        run("once", "report", parameters={"ID": "007"}, requestedBy="portal", notify=tell("Failed")),
    )

    (event,), (request,) = inbox.wait("/oncall"), inbox.posted("/oncall")
    assert (event["type"], event["subject"]) == ("dev.rota.job.failed", "once")
    assert event["source"].endswith(f"/namespaces/{space.name}/jobs/report")
    data = event["data"]
    assert (data["exitCode"], data["reason"], data["outputs"]) == (3, "Error", {"ROWS": 12})
    assert (data["parameters"], data["requestedBy"]) == ({"ID": "007"}, "portal")
    assert data["logTail"].endswith("\n5000\nżółć 007\n")
    assert len(data["logTail"].encode()) <= 4096
    signed = f"{event['id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    digest = hmac.digest(base64.b64decode(SECRET.removeprefix("whsec_")), signed, "sha256")
    assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    (chat,) = inbox.wait("/chat")
    assert "report" in chat["title"]
    assert "żółć 007" in chat["message"]


def test_only_the_events_asked_for_are_sent_and_recovery_is_told_once(space, inbox):
    rules = tell("Failed", "Recovered", "Stopped", "Warning")
    space.apply(
        unplaced_job(
            "sync", notify=rules, retry={"limit": 1, "backoff": "0s"}, outcome={"warningExitCodes": [4]}
        )
    )
    space.apply(run("retried", "sync", notify=rules))
    for attempt in (1, 2):
        space.end_pod(space.pod_of("retried", attempt), 1)
    space.finished("retried")
    play(space, "good", "sync")
    play(space, "good-again", "sync")
    play(space, "doubtful", "sync", 4)
    space.apply(run("cancelled", "sync", stop="IfQueued"))
    space.finished("cancelled")

    wait_until_all_is_sent(space)
    assert sorted((event["subject"], event["data"]["event"]) for event in inbox.events("/oncall")) == [
        ("cancelled", "Stopped"),
        ("doubtful", "Warning"),
        ("good", "Recovered"),
        ("retried", "Failed"),
    ]


def test_late_is_told_once_for_a_started_and_a_waiting_run_and_stops_neither(space, inbox):
    space.apply(unplaced_job("slow", finishWithin="1s", notify=tell("Late")), run("first", "slow"))
    pod = space.pod_of("first")
    space.apply(run("second", "slow"))

    inbox.wait("/oncall", 2)
    space.end_pod(pod)
    space.end_pod(space.pod_of("second"))
    assert [space.finished(name)["phase"] for name in ("first", "second")] == ["Succeeded"] * 2
    wait_until_all_is_sent(space)
    assert sorted((event["subject"], event["type"]) for event in inbox.events("/oncall")) == [
        ("first", "dev.rota.job.late"),
        ("second", "dev.rota.job.late"),
    ]


def test_a_flow_tells_of_its_cycle(space, inbox):
    flow = {
        "tasks": [{"name": "load", "jobName": "load"}],
        "finishWithin": "1s",
        "notify": tell("Late", "Failed"),
    }
    space.apply(unplaced_job("load"), resource("JobFlow", "nightly", flow))
    space.apply(resource("JobFlowRun", "january", {"flowName": "nightly", "cycle": 202701}))
    inbox.wait("/oncall")
    assert space.operator.metric('rota_overdue_runs{kind="JobFlow"}') == 1
    space.end_pod(eventually(space.pods)[0], 1)

    late, failed = inbox.wait("/oncall", 2)
    assert (late["type"], failed["type"]) == ("dev.rota.jobflow.late", "dev.rota.jobflow.failed")
    assert (failed["subject"], failed["data"]["cycle"]) == ("january", 202701)
    assert [space.operator.metric(f'rota_{what}_total{{phase="Failed"}}') for what in ("runs", "cycles")] == [
        1,
        1,
    ]


def test_an_outage_is_told_as_missed_with_its_count(space, start, inbox):
    space.apply(
        unplaced_job("clock", concurrency={"policy": "Allow"}, notify=tell("Missed")),
        schedule("often", "clock", every="1s", misfire={"after": "2s"}),
    )
    space.wait("jobschedules", "often", lambda status: "lastScheduleTime" in status)
    space.operator.stop()
    back = instant(3)
    eventually(lambda: instant() > back)
    start()

    data = inbox.wait("/oncall")[0]["data"]
    (skip, *_) = space.db.skips(reason="Missed")
    assert (data["event"], data["schedule"]) == ("Missed", "often")
    assert 1 <= data["count"] <= skip["count"]


def test_a_tick_that_waits_past_its_start_deadline_is_told_as_missed(space, inbox):
    due = instant(2)
    space.apply(
        unplaced_job("held", concurrency={"limit": 0}, notify=tell("Missed")),
        schedule("once", "held", at=due, startDeadline="1s"),
    )

    (event,) = inbox.wait("/oncall")
    assert (event["type"], event["data"]["scheduledTime"]) == ("dev.rota.job.missed", due)


def test_the_next_leader_delivers_what_a_killed_one_could_not(bare, start, inbox):
    leader, _ = start(lease_duration="3s"), start(lease_duration="3s", until="Standing by")
    inbox.statuses |= {"/oncall": 503, "/other": None}
    bare.apply(unplaced_job("report", notify=tell("Succeeded") + tell("Succeeded", receiver="other")))
    play(bare, "once", "report")
    refused, in_flight = inbox.wait("/oncall", status=503)[0], inbox.wait("/other", status=None)[0]

    leader.kill()
    inbox.statuses.clear()

    wait_until_all_is_sent(bare)
    assert [event["id"] for event in inbox.events("/oncall")] == [refused["id"]]
    assert [event["id"] for event in inbox.events("/other")] == [in_flight["id"]]
    assert refused["id"] != in_flight["id"]


def test_a_receiver_that_hangs_delays_no_run_and_no_other_receiver(space, inbox):
    inbox.statuses["/other"] = None
    space.watch_pods(end_at_once=True)
    rules = tell("Succeeded", receiver="other") + tell("Succeeded")
    space.apply(unplaced_job("report", concurrency={"limit": 10}, notify=rules))
    names = {f"run-{number}" for number in range(20)}
    space.apply(*(run(name, "report") for name in names))

    assert {event["subject"] for event in inbox.wait("/oncall", 20)} == names
    inbox.wait("/other", status=None)
    eventually(lambda: space.operator.metric("rota_pending_notifications") == 20)
    assert space.operator.metric('rota_notifications_total{receiver="oncall",result="delivered"}') == 20


def test_a_receiver_of_another_namespace_gets_nothing_and_the_job_says_so(space, inbox):
    space.apply(unplaced_job("report", notify=tell("Succeeded", receiver="foreign")))
    assert "foreign" in space.ready("jobs", "report", "ReceiverNotFound")["message"]

    assert play(space, "once", "report")["phase"] == "Succeeded"
    wait_until_all_is_sent(space)
    assert space.operator.metric('rota_notifications_total{receiver="",result="dropped"}') == 1
    assert inbox.requests == []


def test_a_traced_run_has_the_span_that_its_pod_was_told_of(bare, inbox):
    # No batch is sent before the operator stops, so this also shows that it flushes.
    collector = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{inbox.address}",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
    }
    operator = bare.start_operator(environment=collector)
    bare.apply(unplaced_job("traced", trace=True), unplaced_job("plain"))
    play(bare, "untold", "plain")
    play(bare, "told", "traced", 1)

    assert operator.stop() == 0
    (request,) = inbox.posted("/v1/traces")
    (spans,) = ExportTraceServiceRequest.FromString(request.body).resource_spans
    (span,) = spans.scope_spans[0].spans
    assert (
        variables(bare.pod_of("told"))["TRACEPARENT"] == f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01"
    )
    assert "TRACEPARENT" not in variables(bare.pod_of("untold"))
    attributes = {
        attribute.key: attribute.value.string_value
        for attribute in (*spans.resource.attributes, *span.attributes)
    }
    assert (span.name, attributes["service.name"], attributes["rota.run"]) == ("traced", "rota", "told")
    assert (attributes["rota.phase"], span.status.code) == ("Failed", span.status.STATUS_CODE_ERROR)


def test_a_rule_without_events_hears_of_every_problem_and_of_its_end():
    assert NotifyRule(receiver="oncall").events == (
        "Failed",
        "Missed",
        "Skipped",
        "Stuck",
        "Invalid",
        "AtRisk",
        "Late",
        "Recovered",
        "AwaitingApproval",
    )
