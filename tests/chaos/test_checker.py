"""The checker passes clean evidence, and names each kind of breach that is put into it."""

from dataclasses import replace

import pytest

from chaos.checker import Rule, check, round_robin_order
from chaos.evidence import Evidence, History, Loss, Pod, RoundRobinTrial, Run, Skip, Term


def pod(run, opened, *, attempt=1, exit_code=0, **fields):
    uid, fields = f"{run}-{opened}", {"seen_at": fields.get("due", 0)} | fields
    return Pod(uid, uid, "job", run, attempt, opened, opened + 5, exit_code=exit_code, **fields)


def add(evidence, *pods):
    first = pods[0]
    evidence.pods += pods
    uids = tuple(pod.uid for pod in pods)
    evidence.history.runs.append(
        Run(first.run, "job", "Succeeded", None, first.schedule, first.due, False, uids)
    )


@pytest.fixture
def evidence():
    """Build clean evidence of four due times: a run, two skips, and a run that is retried."""
    found = Evidence(
        due_times={"s": range(100, 104)},
        targets={"s": "job"},
        policies={"job": "Skip"},
        limits={"job": 1},
        most_attempts={"job": 2},
    )
    add(found, pod("a", 10, schedule="s", due=100))
    found.history.skips.append(Skip("s", 101, 102, 2, "Overlap"))
    add(
        found,
        pod("b", 20, schedule="s", due=103, exit_code=1),
        pod("b", 30, schedule="s", due=103, attempt=2),
    )
    return found


def breaches(evidence):
    return {finding.rule for finding in check(evidence) if not finding.excused}


def test_clean_evidence_passes(evidence):
    assert check(evidence) == []


@pytest.mark.parametrize(
    ("skip", "rule"),
    [
        (Skip("s", 101, 101, 1, "Overlap"), Rule.LOST),
        (Skip("s", 101, 103, 3, "Overlap"), Rule.DOUBLED),
        (Skip("s", 101, 102, 1, "Overlap"), Rule.HISTORY),
    ],
)
def test_a_wrong_skip(evidence, skip, rule):
    evidence.history.skips = [skip]
    assert breaches(evidence) == {rule}


def test_a_run_for_a_time_that_was_never_due(evidence):
    add(evidence, pod("early", 50, schedule="s", due=99))
    assert breaches(evidence) == {Rule.NEVER_DUE}


def test_a_due_time_that_ran_twice_under_two_names(evidence):
    add(evidence, pod("other", 50, schedule="s", due=100))
    assert breaches(evidence) == {Rule.DOUBLED, Rule.SECOND_POD}


def test_a_request_without_a_pod(evidence):
    evidence.requests.append("asked")
    assert breaches(evidence) == {Rule.LOST}


@pytest.mark.parametrize(("opened", "expected"), [(14, {Rule.LIMIT}), (36, set())])
def test_the_limit_holds_at_every_version(evidence, opened, expected):
    add(evidence, pod("asked", opened))
    assert breaches(evidence) == expected


def test_a_retry_after_a_success(evidence):
    evidence.pods[1].exit_code = 0
    assert breaches(evidence) == {Rule.RETRY}


def test_a_success_that_no_pod_had(evidence):
    evidence.pods[0].exit_code = 1
    assert breaches(evidence) == {Rule.HISTORY}


def test_a_pod_that_the_history_lacks(evidence):
    evidence.pods.append(pod("stray", 50))
    assert breaches(evidence) == {Rule.HISTORY}


def test_the_expected_order_takes_groups_in_turn():
    groups = {f"{group}{index}": group for index, group in enumerate("AAAAAABBCC")}
    assert "".join(groups[run] for run in round_robin_order(groups)) == "ABCABCAAAA"


def test_runs_that_start_in_the_order_of_creation_break_the_round_robin_order(evidence):
    evidence.round_robin_trials.append(RoundRobinTrial({"a1": "a", "a2": "a", "b1": "b"}, 40, 90))
    for run, opened in (("a1", 50), ("a2", 60), ("b1", 70)):
        add(evidence, pod(run, opened))
    assert breaches(evidence) == {Rule.ROUND_ROBIN}


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        ("a1 b1 a1 b2 a2", set()),
        ("a1 b1 a2 b2 a1", set()),
        ("a1 a2 a1 b1 b2", {Rule.ROUND_ROBIN}),
    ],
)
def test_the_round_robin_order_is_judged_until_a_retry_takes_a_turn(evidence, starts, expected):
    evidence.round_robin_trials.append(RoundRobinTrial({"a1": "a", "a2": "a", "b1": "b", "b2": "b"}, 40, 100))
    opened = [(run, 50 + 10 * place) for place, run in enumerate(starts.split())]
    refused, retried = (version for run, version in opened if run == "a1")
    add(evidence, pod("a1", refused, exit_code=None, refused_by_node=True), pod("a1", retried, attempt=2))
    for run, version in opened:
        if run != "a1":
            add(evidence, pod(run, version))
    assert breaches(evidence) == expected


def test_a_task_that_starts_before_the_one_it_follows(evidence):
    evidence.tasks_before = {"first": [], "second": ["first"]}
    add(evidence, pod("c-second", 50, cycle="c", task="second"))
    add(evidence, pod("c-first", 60, cycle="c", task="first"))
    assert breaches(evidence) == {Rule.FLOW}


@pytest.mark.parametrize(("started", "expected"), [(1, {Rule.FLOW}), (2, set()), (3, {Rule.DOUBLED})])
def test_a_caller_runs_one_sub_flow_for_each_item(evidence, started, expected):
    evidence.tasks_before, evidence.callers = {"only": []}, {"c": 2}
    evidence.history.runs.append(Run("c", "caller", "Succeeded", is_cycle=True))
    for item in range(started):
        add(evidence, pod(f"c-{item}-only", 50 + 10 * item, cycle=f"c-{item}", task="only"))
    assert breaches(evidence) == expected


@pytest.mark.parametrize(
    ("present", "shown", "expected"),
    [(set(), set(), set()), ({"a-10"}, set(), {Rule.SECOND_POD}), (set(), {"a"}, {Rule.SECOND_POD})],
)
def test_after_a_restore_only_work_without_a_trace_may_repeat(evidence, present, shown, expected):
    evidence.losses.append(Loss(evidence.history, 40, present, shown, shown))
    evidence.history = History()
    add(evidence, replace(evidence.pods[0], uid="again", opened=50, closed=55))
    assert breaches(evidence) == expected


@pytest.mark.parametrize(
    ("terms", "deleted", "expected"),
    [
        ([Term(0, 101), Term(102, 200)], True, set()),
        ([Term(0, 101), Term(102, 200)], False, {Rule.SECOND_POD, Rule.HISTORY}),
        ([Term(0, 103), Term(104, 200)], True, {Rule.SECOND_POD, Rule.HISTORY}),
        ([Term(0, 100), Term(100.1, 200)], True, {Rule.SECOND_POD, Rule.HISTORY}),
        ([], True, {Rule.SECOND_POD, Rule.HISTORY}),
    ],
    ids=["leader lost", "pod not deleted", "leader had time", "successor could see it", "no terms known"],
)
def test_a_pod_may_be_created_again_only_if_it_was_deleted_before_a_leader_could_record_it(
    evidence, terms, deleted, expected
):
    evidence.pods.append(replace(evidence.pods[0], uid="unrecorded", opened=1, closed=2, ended_at=100.3))
    evidence.terms, evidence.deleted_pods = terms, {"unrecorded"} if deleted else set()
    assert breaches(evidence) == expected


@pytest.mark.parametrize(
    ("outage", "deleted", "expected"),
    [
        ((99, 101), True, set()),
        ((99, 101), False, {Rule.SECOND_POD, Rule.HISTORY}),
        ((99, 100.2), True, {Rule.SECOND_POD, Rule.HISTORY}),
        ((100.1, 101), True, {Rule.SECOND_POD, Rule.HISTORY}),
    ],
    ids=["never watched", "pod not deleted", "deletion was watched", "creation was watched"],
)
def test_a_pod_may_be_created_again_if_it_came_and_went_while_no_watch_worked(
    evidence, outage, deleted, expected
):
    evidence.pods.append(replace(evidence.pods[0], uid="unrecorded", opened=1, closed=2, ended_at=100.3))
    evidence.terms = [Term(0, 200)]
    evidence.watch_outages = [outage]
    evidence.deleted_pods = {"unrecorded"} if deleted else set()
    assert breaches(evidence) == expected


@pytest.mark.parametrize(("finished_at", "expected"), [(100.8, set()), (100, set()), (100.7, {Rule.HISTORY})])
def test_a_run_may_be_replaced_within_the_head_start_of_the_next_tick(evidence, finished_at, expected):
    evidence.policies["job"] = "Replace"
    evidence.history.runs[0] = replace(evidence.history.runs[0], phase="Stopped", finished_at=finished_at)
    assert breaches(evidence) & {Rule.HISTORY} == expected


@pytest.mark.parametrize(("noticed", "expected"), [(103, {Rule.NEVER_DUE}), (104, set())])
def test_a_schedule_may_fire_until_the_edit_that_ends_it_is_noticed(evidence, noticed, expected):
    evidence.end_noticed = noticed
    add(evidence, pod("c", 50, schedule="s", due=104))
    assert breaches(evidence) == expected


def test_a_waiting_run_may_not_go_with_the_database(evidence):
    evidence.due_times["s"] = range(100, 105)
    waiting = Run("c", "job", "Queued", "WaitingForSlot", "s", 104)
    evidence.losses.append(Loss(History([waiting]), 40, set(), set(), set()))
    assert breaches(evidence) == {Rule.LOST}


@pytest.mark.parametrize(
    ("present", "shown", "expected"),
    [(set(), set(), set()), ({"a-10"}, set(), {Rule.HISTORY}), (set(), {"a"}, {Rule.HISTORY})],
)
@pytest.mark.parametrize(("phase", "reason"), [("Stopped", "Cancelled"), ("Failed", "PodLost")])
def test_a_restore_may_change_a_result_only_if_it_left_no_trace(
    evidence, present, shown, expected, phase, reason
):
    ended = evidence.history.runs[0]
    evidence.losses.append(Loss(History([ended]), 40, present, shown, shown))
    evidence.history.runs[0] = replace(ended, phase=phase, reason=reason, pod_uids=())
    assert breaches(evidence) == expected


def test_a_success_of_a_pod_that_the_kubelet_evicted(evidence):
    evidence.pods[0].evicted_by_kubelet = True
    assert breaches(evidence) == {Rule.HISTORY}


def test_a_refused_pod_does_not_count_as_a_retry(evidence):
    evidence.most_attempts["job"] = 1
    assert breaches(evidence) == {Rule.RETRY}
    evidence.pods[1].refused_by_node = True
    assert breaches(evidence) == set()


@pytest.mark.parametrize(
    ("was_held", "was_placed", "expected"),
    [(True, False, set()), (True, True, {Rule.RETRY}), (False, False, {Rule.RETRY})],
)
def test_a_held_pod_that_was_deleted_before_any_node_had_it_is_replaced_without_a_retry(
    evidence, was_held, was_placed, expected
):
    evidence.most_attempts["job"] = 1
    deleted = evidence.pods[1]
    deleted.exit_code, deleted.placed = None, was_placed
    evidence.deleted_pods.add(deleted.uid)
    evidence.held_uids = {deleted.uid} if was_held else set()
    assert breaches(evidence) == expected


@pytest.mark.parametrize(("seconds_later", "expected"), [(59, {Rule.LIMIT, Rule.RETRY}), (60, set())])
def test_a_pod_on_a_lost_node_holds_its_slot_until_the_timeout(evidence, seconds_later, expected):
    lost, retry = evidence.pods[1:]
    evidence.lost_node_seconds["job"] = 60
    lost.closed, lost.delete_deadline, retry.seen_at = None, 1000, 1000 + seconds_later
    assert breaches(evidence) == expected
