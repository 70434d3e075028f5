"""Checks that a hostile namespace does not harm another namespace's every-second schedule. There is no other fault."""

import math
import statistics
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from chaos.hostile import ACTS, HostileNamespace, fetch
from chaos.hostile_sizes import SMALL_LIMITS
from chaos.namespace import wait_until
from chaos.operators import load
from chaos.probe import Probe
from chaos.requirements import print_requirements
from sandbox import Sandbox
from sandbox.operator_process import OperatorProcess

_LATE_SECONDS = 1
_LOG_SECONDS = 20
"""A log must be stored this soon after its pod has ended. That is less than the hostile pods take to terminate."""
_WAIT_SECONDS = 40


def beside_hostile_namespace(box: Sandbox, directory: Path, minutes: float) -> bool:
    """Print a line for each requirement, and return whether all were met."""
    with ExitStack() as stack:
        probe = Probe(stack, box, directory, real_pods=True)
        leader, standby = (
            probe.start_operator(until, **SMALL_LIMITS) for until in ("Leading", "Standing by")
        )
        logs, leader_url = _LogReader(probe, standby.url), leader.url
        probe.start_ticking()
        memory_before = _peak_mebibytes(leader)
        hostile = stack.enter_context(closing(HostileNamespace(box)))
        hostile.start([probe.namespace], lambda: leader_url)
        due_times = range(int(time.time()) + 1, int(time.time() + minutes * 60) + 1)
        wait_until(lambda: logs.has_read_all(due_times), minutes * 60 + _WAIT_SECONDS, pause=1)
        delays, log_delays = sorted(probe.delays_of(due_times, 0)), logs.delays.values()
        (directory / "delays.txt").write_text(
            "".join(f"{delay:.2f}\n" for delay in probe.delays_of(due_times, 0))
        )
        terms = sum(len(operator.entries("Leading")) for operator in (leader, standby))
        exits = sum(operator.process.poll() is not None for operator in (leader, standby))
        memory = f"{_peak_mebibytes(leader):.0f} MiB" if leader.process.poll() is None else "unknown"
        acts, missing_logs = hostile.acts.copy(), logs.why_missing(due_times)
    for name, count in (*sorted(acts.items()), *missing_logs.items()):
        print(f"{count:5} {name}")
    lost, stored = len(due_times) - len(delays), sum(delay <= _LOG_SECONDS for delay in log_delays)
    delays += [math.inf] * lost
    p99 = delays[math.ceil(0.99 * len(delays)) - 1]
    requirements = {
        f"The hostile namespace did {sum(map(acts.__contains__, ACTS))} of its {len(ACTS)} acts": acts.keys()
        >= set(ACTS),
        f"Ticks lost: {lost} of {len(due_times)}": not lost,
        f"Pods late by {p99:.2f} s (p99), median {statistics.median(delays):.2f} s, most {delays[-1]:.2f} s": (
            p99 <= _LATE_SECONDS
        ),
        f"Logs stored within {_LOG_SECONDS} s: {stored} of {len(due_times)}, the slowest after"
        f" {max(log_delays, default=math.inf):.1f} s": stored == len(due_times),
        f"Changes of leader: {terms - 1}. Replicas that exited: {exits}": terms == 1 and not exits,
    }
    passed = print_requirements(requirements)
    print(f"The leader's peak memory: {memory}, from {memory_before:.0f} MiB before ({load()})\n", flush=True)
    return passed


class _LogReader:
    """Reads the stored log of each of the probe's pods as its owner would, through the read API."""

    def __init__(self, probe: Probe, url: str) -> None:
        self._probe, self._url, self._token = probe, url, probe.namespace.add_user()
        self.delays: dict[int, float] = {}
        """For each due time, how long after the end of its pod the log could be read."""
        self._last_statuses: dict[int, int] = {}

    def has_read_all(self, due_times: range) -> bool:
        """Try the logs that are still missing, and return whether none is left."""
        for pod in self._probe.observer.pods:
            if pod.due in due_times and pod.due not in self.delays and pod.ended_at < math.inf:
                path = f"/api/v1/namespaces/{self._probe.namespace.name}/runs/{pod.run}/log"
                status, body = fetch(self._url + path, self._token)
                self._last_statuses[pod.due] = status
                # The pod prints its run's name and a newline, which JSON writes with a backslash.
                if status == 200 and f"{pod.run}\\n".encode() in body:
                    self.delays[pod.due] = time.time() - pod.ended_at
        return len(self.delays) == len(due_times)

    def why_missing(self, due_times: range) -> Counter[str]:
        """Count the logs that were never read, by cause. A node that is too slow to run the pods is one cause."""
        return Counter(
            f"logs missing: the last read got HTTP status {self._last_statuses[due]}"
            if due in self._last_statuses
            else "logs missing: the pod had not ended"
            for due in due_times
            if due not in self.delays
        )


def _peak_mebibytes(operator: OperatorProcess) -> float:
    lines = Path(f"/proc/{operator.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM"))
