"""Measures how late the pods of an every-second schedule are, during a takeover and beside noisy tenants."""

import itertools
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from chaos.namespace import Namespace, resource, wait_until
from chaos.operators import load
from chaos.probe import Probe
from chaos.tenants import NOISY_TENANTS
from chaos.workload import simulated_job
from sandbox import Sandbox
from sandbox.operator_process import OperatorProcess

_TIMEOUT_SECONDS = 600
_IDLE_SECONDS, _IDLE_SHARE = 4, 0.1
_ENDINGS: dict[str, tuple[Callable[[OperatorProcess], object], float]] = {
    "clean shutdown": (OperatorProcess.stop, 1),
    "crash": (OperatorProcess.kill, 1),
}


def takeovers(box: Sandbox, directory: Path, *, schedules: int, rounds: int) -> bool:
    """Time the launches across each kind of takeover, and return whether all were within their bounds."""
    with ExitStack() as stack:
        probe, within = Probe(stack, box, directory), True
        leader = probe.start_operator("Leading")
        _add_daily_schedules(probe.namespace, schedules - 1)
        probe.start_ticking()
        for _, (name, (end, bound)) in itertools.product(range(rounds), _ENDINGS.items()):
            standby = probe.start_operator("Standing by")
            _wait_until_warm(standby)
            time.sleep(2.95 - time.time() % 1)  # The worst moment is just before a due time.
            began = time.time()
            end(leader)
            (leader := standby).wait_for("Leading")
            latest = max(probe.delays_since(began, 3))
            within &= latest <= bound
            print(f"{schedules} schedules, {name}: {latest:.2f} s late at most ({load()})", flush=True)
    return within


def _wait_until_warm(standby: OperatorProcess) -> None:
    """Wait until a new replica has worked through kopf's first lists and the resync that follows them."""

    def cpu_seconds() -> float:
        fields = Path(f"/proc/{standby.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def is_idle() -> bool:
        before = cpu_seconds()
        time.sleep(_IDLE_SECONDS)
        return cpu_seconds() - before < _IDLE_SHARE * _IDLE_SECONDS

    wait_until(is_idle, _TIMEOUT_SECONDS)


def _add_daily_schedules(namespace: Namespace, count: int) -> None:
    """Add schedules that are spread over the day, with ten for each Job."""
    jobs = [simulated_job(f"daily-{number}") for number in range(0, count, 10)]
    schedules = [
        resource("JobSchedule", f"daily-{n}", spec={"jobName": f"daily-{n - n % 10}", "cron": "H H * * *"})
        for n in range(count)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(namespace.apply, jobs + schedules))
    for name in (schedule["metadata"]["name"] for schedule in schedules[::100] + schedules[-1:]):
        while "status" not in namespace.request("GET", "jobschedules", name):
            time.sleep(0.5)


def beside_noisy_tenants(box: Sandbox, directory: Path, *, runs: int) -> None:
    with ExitStack() as stack:
        probe = Probe(stack, box, directory)
        probe.start_operator("Leading")
        probe.start_ticking()
        _print_delays("alone", probe.delays_since(time.time(), 10))
        for make_noise in reversed(NOISY_TENANTS):
            began = time.time()
            make_noise(Namespace(box), runs)
            _print_delays(make_noise.__name__.replace("_", " "), probe.delays_since(began, 10))


def _print_delays(name: str, delays: list[float]) -> None:
    figures = f"median {statistics.median(delays):.2f} s, most {max(delays):.2f} s"
    print(f"{name}: {figures}, of {len(delays)} launches ({load()})", flush=True)
