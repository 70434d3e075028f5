"""The acts by which the hostile namespace tries to fill the database, the operator's memory and its queues."""

import json
import secrets
import time
from collections.abc import Callable

from chaos.namespace import Namespace, resource, wait_until
from chaos.succeeding import succeed
from chaos.workload import real_job, simulated_job
from sandbox.client import Json

SMALL_LIMITS = {"max_log_storage": "8Mi", "max_cache_per_namespace": "4Mi"}
"""The operator's settings under which these acts reach the limits within seconds."""

_WAIT_SECONDS, _FAN_OUT_SECONDS = 15, 6
_NAMES = [f"P{number}" for number in range(8)]


class SizeActs:
    """Each act returns whether Rota has shown the bound that it ran into."""

    def __init__(self, admin: Namespace, user: Namespace, read: Callable[[str], bytes]) -> None:
        """`read` gets a path below the namespace from the read API."""
        self._admin, self._user, self._read = admin, user, read

    def start_writing_logs(self) -> None:
        script = "head -c 3000000 /dev/urandom | base64"
        self._user.apply(real_job("noisy", script, history={"maxLogBytes": 2**22}))
        for number in range(4):
            self._user.apply(resource("JobRun", f"noisy-{number}", spec={"jobName": "noisy"}))

    def lose_oldest_log(self) -> bool:
        return b'"logRemoved":true' in self._read("runs/noisy-0")

    def send_oversized_parameters(self) -> bool:
        names = [self._large_run(f"oversized-{number}", len(_NAMES)) for number in range(4)]
        refused = self._shows("jobruns", names[-1], "InvalidParameters")
        page = self._read("runs?job=absent")
        self._delete("jobruns", names)
        return refused and b"oversized-0" in page and b'"P0"' not in page

    def fill_share_of_cache(self) -> bool:
        names = [self._large_run(f"large-{number}", 4) for number in range(40)]
        refused = self._shows("jobruns", names[-1], "NamespaceFull")
        self._delete("jobruns", names)
        return refused

    def fan_out(self) -> bool:
        self._user.apply(simulated_job("item", parameters=[{"name": "I"}], concurrency={"limit": 20}))
        items = {"items": list(map(str, range(10_000))), "as": "I", "parallelism": 20}
        self._start_cycles("fan-out", {"jobName": "item", "forEach": items}, 1)
        end, ended = time.monotonic() + _FAN_OUT_SECONDS, 0
        while time.monotonic() < end:
            path = "pods?labelSelector=rota.dev/job=item&fieldSelector=status.phase=Pending"
            for pod in self._admin.request("GET", path)["items"]:
                succeed(self._admin.client, pod)
                ended += 1
            time.sleep(0.5)
        self._delete("jobflowruns", ["fan-out-0"])
        return ended > 0

    def wait_for_another_date(self) -> bool:
        self._user.apply(simulated_job("awaited", concurrency={"limit": 0, "policy": "QueueLatest"}))
        self._user.apply(resource("JobSchedule", "awaited", spec={"jobName": "awaited", "every": "1s"}))
        self._start_cycles("waiting", {"waitFor": {"jobName": "awaited"}}, 200)
        return self._shows("jobflowruns", "waiting-199", "WaitingForRun")

    def _start_cycles(self, flow: str, task: Json, count: int) -> None:
        spec = {"tasks": [{"name": "only", **task}], "concurrency": {"policy": "Allow"}}
        self._user.apply(resource("JobFlow", flow, spec=spec))
        for number in range(count):
            request = {"flowName": flow, "scheduledTime": "2020-01-01T00:00:00Z"}
            self._user.apply(resource("JobFlowRun", f"{flow}-{number}", spec=request))

    def _large_run(self, name: str, values: int) -> str:
        parameters = {parameter: secrets.token_hex(16_000) for parameter in _NAMES[:values]}
        self._user.apply(resource("JobRun", name, spec={"jobName": "absent", "parameters": parameters}))
        return name

    def _shows(self, plural: str, name: str, reason: str) -> bool:
        def is_shown() -> bool:
            return reason in json.dumps((self._user.request("GET", plural, name) or {}).get("status"))

        wait_until(is_shown, _WAIT_SECONDS, pause=0.5)
        return is_shown()

    def _delete(self, plural: str, names: list[str]) -> None:
        for name in names:
            self._user.request("DELETE", plural, name)
