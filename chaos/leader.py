"""Measures how leadership behaves under each kind of fault: whether it changes hands, and how late pods are."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from chaos.faults import on_every_api_link, switched
from chaos.namespace import resource, wait_until
from chaos.operators import SOURCE, load
from chaos.replica import Replica
from chaos.stage import Stage
from chaos.workload import played_job
from sandbox import Sandbox

_STALL_SECONDS = 15
_TAKEOVER_BOUND_SECONDS = 7
_PATIENCE_SECONDS = 120

LeaderFault = Callable[[Replica], AbstractContextManager[None]]


def measure(box: Sandbox, directory: Path, *, stalls: int, slow_minutes: float, rounds: int) -> bool:
    """Print a line for each fault. Returns whether every requirement in docs/reliability.md held."""
    with ExitStack() as stack:
        stage = Stage(stack, box, directory, SOURCE, seed=0)
        stage.wait_for_standbys()
        stage.namespace.apply(played_job("probe", concurrency={"policy": "Allow"}))
        stage.namespace.apply(resource("JobSchedule", "probe", spec={"jobName": "probe", "every": "1s"}))
        wait_until(lambda: stage.witness.pods, _PATIENCE_SECONDS)
        held = [_stalls(stage, stalls), _slow_writes(stage, slow_minutes)]
        faults: dict[str, LeaderFault] = {
            "frozen": _frozen,
            "cut off from the API server": lambda leader: switched(leader.api, "cut"),
            "cut off from PostgreSQL": lambda leader: switched(leader.database, "cut"),
        }
        held += [_takeovers(stage, name, fault, rounds) for name, fault in faults.items()]
        _failovers(stage, rounds)
    return all(held)


def _arrivals(stage: Stage, first: float, last: float) -> dict[int, float]:
    """When the pod of each due time in this span was created. Waits for them all."""
    due_times = range(int(first) + 1, int(last) + 1)

    def found() -> dict[int, float]:
        return {pod.due: pod.seen_at for pod in stage.witness.pods if pod.due in due_times}

    if not wait_until(lambda: len(found()) == len(due_times), _PATIENCE_SECONDS, pause=0.5):
        raise TimeoutError("a due time never had its pod")
    return found()


def _stalls(stage: Stage, count: int) -> bool:
    terms, waits = stage.terms_led, []
    for _ in range(count):
        began = time.time()
        with on_every_api_link(stage, "cut"):
            time.sleep(_STALL_SECONDS)
        ended = time.time()
        waits.append(max(_arrivals(stage, began, ended).values()) - ended)
        time.sleep(3)
    changes = stage.terms_led - terms
    _tell(
        f"{count} stalls of {_STALL_SECONDS} s: {changes} changes of leader; last pod after each stall", waits
    )
    return not changes


def _slow_writes(stage: Stage, minutes: float) -> bool:
    terms, began = stage.terms_led, time.time()
    with on_every_api_link(stage, "write_delay", 2):
        time.sleep(minutes * 60)
    latest = max(created - due for due, created in _arrivals(stage, began, time.time()).items())
    changes = stage.terms_led - terms
    _tell(f"Writes of 2 s for {minutes:g} minutes: {changes} changes of leader; latest pod", [latest])
    return not changes


@contextmanager
def _frozen(leader: Replica) -> Iterator[None]:
    leader.operator.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        leader.operator.process.send_signal(signal.SIGCONT)


def _takeovers(stage: Stage, name: str, fault: LeaderFault, rounds: int) -> bool:
    seconds = []
    for _ in range(rounds):
        time.sleep(3)  # the last round's leader becomes a standby again
        leader, terms, began = stage.wait_for_standbys(), stage.terms_led, time.time()
        with fault(leader):
            wait_until(partial(_has_led_since, stage, terms), _PATIENCE_SECONDS)
            seconds.append(time.time() - began)
        _arrivals(stage, began, time.time())
    _tell(f"The leader is {name}: a standby leads after", seconds)
    return max(seconds) <= _TAKEOVER_BOUND_SECONDS


def _has_led_since(stage: Stage, terms: int) -> bool:
    return stage.terms_led > terms


def _failovers(stage: Stage, rounds: int) -> None:
    delays = []
    for _ in range(rounds):
        time.sleep(3)
        standby, began = stage.postgres.add_standby(), time.time()
        stage.postgres.fail_over(standby)
        delays.append(max(created - due for due, created in _arrivals(stage, began, time.time() + 3).items()))
    _tell("PostgreSQL fails over: latest pod", delays)


def _tell(what: str, seconds: list[float]) -> None:
    print(f"{what}: {', '.join(f'{value:.2f}' for value in seconds)} s ({load()})", flush=True)
