import json

import pytest

from rota.model.cycle import RunState
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.flows.wording import stored_size, truncate_to_size
from tests.flows.simulation import Simulation, flow, task


def test_each_task_says_where_it_stands():
    spec = flow(task("a", "b", "c"), task("b", "d"), task("c", "e"), task("d"), task("e"))
    cycle = Simulation(spec).started()
    cycle.succeed("a")
    cycle.finish("b", Phase.FAILED, message="exit code 3")
    cycle.runs[cycle.live["c"].name] = RunState(phase=Phase.RUNNING, progress=500, node="n1")
    status = cycle.status()
    assert (status.cycle, status.progress, status.message) == (7, 300, "1 of 5 tasks done; running: c")
    assert [(task.phase, task.reason, task.message, task.progress) for task in status.tasks] == [
        ("Succeeded", "Completed", None, 1000),
        ("Failed", "Error", "exit code 3", None),
        ("Running", None, None, 500),
        ("Waiting", "HeldByTask", "held by b", None),
        ("Waiting", "WaitingForTasks", "after c", None),
    ]
    assert (status.tasks[2].run, status.tasks[2].node) == (cycle.live["c"].name, "n1")


def test_a_cycle_whose_task_is_queued_gives_that_reason():
    cycle = Simulation(flow(task("a"))).started()
    cycle.runs[cycle.live["a"].name] = RunState(phase=Phase.QUEUED, reason=Reason.PAUSED)
    assert cycle.status().reason == "Paused"


def test_tasks_before_the_start_are_no_progress():
    assert Simulation(flow(task("a", "b"), task("b")), start_at=("b",)).started().status().progress == 0


def test_the_largest_status_is_well_within_what_the_api_server_stores():
    names = [f"{n:063}" for n in range(1000)]
    cycle = Simulation(flow(*map(task, names)), name="c" * 253).started()
    reason = max(Reason, key=len)
    result = RunState(
        phase=Phase.FAILED,
        reason=reason,
        message="<😀" * 2000,
        progress=1000,
        node="n" * 63,
        outputs={"<": "😀" * 20},
    )
    cycle.runs = dict.fromkeys(cycle.runs, result)
    for name in names:
        cycle.ask("Release", name)
    status = cycle.started().status()
    assert len(status.tasks) == len(status.actions) == 1000
    assert stored_size(json.dumps(status.as_written(), separators=(",", ":")).replace('"', "'")) < 900 * 1024


@pytest.mark.parametrize("text", ["x" * 100, "😀" * 100, "x" * 40 + "<" * 9, "\x01" * 20])
def test_a_clipped_message_fits_and_keeps_its_start(text):
    short = truncate_to_size(text, 48)
    assert stored_size(short) <= 48
    assert short.startswith(text[:3])
    assert short.endswith("...")
