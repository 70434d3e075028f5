"""Measures how leadership behaves under each kind of fault: whether it changes hands, and how late pods are."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from chaos.environment import Environment
from chaos.faults import on_every_api_link, switched
from chaos.namespace import resource, wait_until
from chaos.operators import SOURCE, load
from chaos.replica import Replica
from chaos.workload import simulated_job
from sandbox import Sandbox

_STALL_SECONDS = 15
_TAKEOVER_BOUND_SECONDS = 7
_TIMEOUT_SECONDS = 120

LeaderFault = Callable[[Replica], AbstractContextManager[None]]


def measure(box: Sandbox, directory: Path, *, stalls: int, slow_minutes: float, rounds: int) -> bool:
    """Print a line for each fault. Returns whether every requirement in docs/reliability.md held."""
    with ExitStack() as stack:
        env = Environment(stack, box, directory, SOURCE, seed=0)
        env.wait_for_standbys()
        env.namespace.apply(simulated_job("probe", concurrency={"policy": "Allow"}))
        env.namespace.apply(resource("JobSchedule", "probe", spec={"jobName": "probe", "every": "1s"}))
        wait_until(lambda: env.observer.pods, _TIMEOUT_SECONDS)
        held = [_stalls(env, stalls), _slow_writes(env, slow_minutes)]
        faults: dict[str, LeaderFault] = {
            "frozen": _frozen,
            "cut off from the API server": lambda leader: switched(leader.api, "cut"),
            "cut off from PostgreSQL": lambda leader: switched(leader.database, "cut"),
        }
        held += [_takeovers(env, name, fault, rounds) for name, fault in faults.items()]
        _failovers(env, rounds)
    return all(held)


def _arrivals(env: Environment, first: float, last: float) -> dict[int, float]:
    """Wait for the pod of each due time in this span, and return when each was created."""
    due_times = range(int(first) + 1, int(last) + 1)

    def found() -> dict[int, float]:
        return {pod.due: pod.seen_at for pod in env.observer.pods if pod.due in due_times}

    if not wait_until(lambda: len(found()) == len(due_times), _TIMEOUT_SECONDS, pause=0.5):
        raise TimeoutError("a due time never had its pod")
    return found()


def _stalls(env: Environment, count: int) -> bool:
    terms, waits = env.terms_led, []
    for _ in range(count):
        began = time.time()
        with on_every_api_link(env, "cut"):
            time.sleep(_STALL_SECONDS)
        ended = time.time()
        waits.append(max(_arrivals(env, began, ended).values()) - ended)
        time.sleep(3)
    changes = env.terms_led - terms
    _print_seconds(
        f"{count} stalls of {_STALL_SECONDS} s: {changes} changes of leader; last pod after each stall", waits
    )
    return not changes


def _slow_writes(env: Environment, minutes: float) -> bool:
    terms, began = env.terms_led, time.time()
    with on_every_api_link(env, "write_delay", 2):
        time.sleep(minutes * 60)
    latest = max(created - due for due, created in _arrivals(env, began, time.time()).items())
    changes = env.terms_led - terms
    _print_seconds(
        f"Writes of 2 s for {minutes:g} minutes: {changes} changes of leader; latest pod", [latest]
    )
    return not changes


@contextmanager
def _frozen(leader: Replica) -> Iterator[None]:
    leader.operator.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        leader.operator.process.send_signal(signal.SIGCONT)


def _takeovers(env: Environment, name: str, fault: LeaderFault, rounds: int) -> bool:
    seconds = []
    for _ in range(rounds):
        time.sleep(3)  # The last round's leader needs time to become a standby again.
        leader, terms, began = env.wait_for_standbys(), env.terms_led, time.time()
        with fault(leader):
            wait_until(partial(_has_led_since, env, terms), _TIMEOUT_SECONDS)
            seconds.append(time.time() - began)
        _arrivals(env, began, time.time())
    _print_seconds(f"The leader is {name}: a standby leads after", seconds)
    return max(seconds) <= _TAKEOVER_BOUND_SECONDS


def _has_led_since(env: Environment, terms: int) -> bool:
    return env.terms_led > terms


def _failovers(env: Environment, rounds: int) -> None:
    delays = []
    for _ in range(rounds):
        time.sleep(3)
        standby, began = env.postgres.add_standby(), time.time()
        env.postgres.fail_over(standby)
        delays.append(max(created - due for due, created in _arrivals(env, began, time.time() + 3).items()))
    _print_seconds("PostgreSQL fails over: latest pod", delays)


def _print_seconds(what: str, seconds: list[float]) -> None:
    print(f"{what}: {', '.join(f'{value:.2f}' for value in seconds)} s ({load()})", flush=True)
