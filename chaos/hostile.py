"""Runs a hostile namespace, whose user keeps doing everything that is known to have harmed other namespaces.

The user may only edit Rota's objects and pods in that namespace. The cluster's admin creates and deletes the
namespace for them, and gives it a quota of pods, so that the test measures Rota and not the API server.
"""

import json
import secrets
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from chaos.hostile_sizes import SizeActs
from chaos.namespace import OUTAGES, Namespace, instant, resource, wait_until
from chaos.tenants import create_runs
from chaos.workload import real_job, simulated_job
from sandbox import Sandbox
from sandbox.client import Json, RefusedError

ACTS = (
    _ODD_POD := "hostile: delete a pod with a huge grace period",
    _SLOW_LOGS := "hostile: keep pods with 16 MiB logs terminating",
    _EXCLUDED := "hostile: create 100 schedules that never run",
    _HUGE_CYCLE := "hostile: ask for a huge cycle number",
    _FORGERY := "hostile: forge the identities of another namespace's runs",
    _READERS := "hostile: read a large log 20 times at once",
    _WIDE_JOB := "hostile: release 200 runs of 1,000 shards",
    _TOKENS := "hostile: send 100 unknown tokens",
    _LOG_STORAGE := "hostile: write more logs than the database keeps",
    _OVERSIZED := "hostile: send parameters past their limit",
    _CACHE := "hostile: fill the share of the cache",
    _FAN_OUT := "hostile: fan out to 10,000 quick items",
    _WAITERS := "hostile: keep 200 cycles waiting for another date",
    _RECREATE := "hostile: delete the namespace and create it again",
)

_IDENTITY = "rota.dev/identity"
_LARGEST_LOG = 16 * 2**20
_POD_QUOTA = 150
_TERMINATING_PODS, _READER_COUNT, _TOKENS_PER_SECOND = 9, 20, 50
_HOLD_SECONDS, _REPEAT_SECONDS, _TIMEOUT_SECONDS = 30, 10, 40
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str, token: str) -> tuple[int, bytes]:
    """Return the status and the first 64 KiB of a replica's reply, or the status 0 if there was no whole reply."""
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    try:
        with _DIRECT.open(request, timeout=_TIMEOUT_SECONDS) as reply:
            beginning = reply.read(2**16)
            while reply.read(2**20):
                pass
            return reply.status, beginning
    except urllib.error.HTTPError as error:
        error.close()
        return error.code, b""
    except OUTAGES:
        return 0, b""


class HostileNamespace:
    def __init__(self, box: Sandbox) -> None:
        self._admin = Namespace(box, "hostile")
        self.name = self._admin.name
        self.acts = Counter[str]()
        """How often each act was carried out, and each error that got in the way."""
        self._closing = threading.Event()
        self._sizes = SizeActs(self._admin, self._admin, self._read)

    def start(self, victims: Sequence[Namespace], leader_url: Callable[[], str | None]) -> None:
        """Begin the work. The user cannot read the `victims`, but is given copies of their objects."""
        self._victims, self._find_leader, self._url = victims, leader_url, leader_url()
        for work in (self._work_in_rounds, self._send_unknown_tokens):
            threading.Thread(target=work, daemon=True).start()

    def close(self) -> None:
        self._closing.set()

    def _work_in_rounds(self) -> None:
        while not self._closing.is_set():
            self._try(None, self._move_in)
            self._try(None, self._sizes.start_writing_logs)
            self._try(_OVERSIZED, self._sizes.send_oversized_parameters)
            self._try(_CACHE, self._sizes.fill_share_of_cache)
            self._try(_FAN_OUT, self._sizes.fan_out)
            self._try(_WAITERS, self._sizes.wait_for_another_date)
            # The large log is written after the others, or it would be the first to be removed.
            self._try(None, self._start_pods)
            self._try(_EXCLUDED, self._add_excluded_schedules)
            self._try(_HUGE_CYCLE, self._ask_for_huge_cycle)
            self._try(_SLOW_LOGS, self._keep_pods_terminating)
            self._try(_ODD_POD, self._delete_with_huge_grace_period)
            self._try(_FORGERY, self._forge_identities)
            self._try(_WIDE_JOB, self._release_wide_job)
            end = time.monotonic() + _HOLD_SECONDS
            while time.monotonic() < end and not self._closing.is_set():
                self._try(_READERS, self._read_large_log)
                self._try(_LOG_STORAGE, self._sizes.lose_oldest_log)
                self._try(_FORGERY, self._forge_identities)
                self._closing.wait(_REPEAT_SECONDS)
            self._try(_RECREATE, self._recreate_namespace)

    def _try(self, name: str | None, act: Callable[[], object]) -> None:
        """Carry out an act, and count it if it had its effect. A fault or Rota itself may get in the way."""
        if self._closing.is_set():
            return
        try:
            if act() and name:
                self.acts[name] += 1
        except (RefusedError, *OUTAGES) as error:
            self.acts[f"hostile: {act.__name__} failed: {error}"[:200]] += 1

    def _move_in(self) -> None:
        self._admin.apply(resource("ResourceQuota", "pods", "v1", spec={"hard": {"pods": str(_POD_QUOTA)}}))
        self._token = self._admin.add_user()
        self._user = self._admin.seen_by(self._token)
        self._sizes = SizeActs(self._admin, self._user, self._read)

    def _read(self, path: str) -> bytes:
        return (
            fetch(f"{self._url}/api/v1/namespaces/{self.name}/{path}", self._token)[1] if self._url else b""
        )

    def _start_pods(self) -> None:
        spec: Json = {"concurrency": {"policy": "Allow"}, "history": {"maxLogBytes": _LARGEST_LOG}}
        patient = {"terminationGracePeriodSeconds": 3600}
        for job, runs in (
            (real_job("loud", f"yes {'x' * 4000} | head -c {_LARGEST_LOG}", **spec), 1),
            # The first process of a container ignores SIGTERM unless it has a handler.
            (real_job("slow", "echo hi; exec sleep 75", pod=patient, **spec), _TERMINATING_PODS),
            # A pod keeps a grace period only if it is on a node, and no kubelet ever removes this one.
            (real_job("odd", "true", pod={"nodeName": "nowhere"}, **spec), 1),
        ):
            self._user.apply(job)
            create_runs(self._user, job["metadata"]["name"], runs)

    def _wait_for_pods(self, job: str, phase: str, count: int) -> list[str]:
        def names() -> list[str]:
            pods = self._user.request("GET", f"pods?labelSelector=rota.dev/job={job}")["items"]
            return [pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == phase]

        wait_until(lambda: self._closing.is_set() or len(names()) >= count, _TIMEOUT_SECONDS, pause=1)
        return names()

    def _keep_pods_terminating(self) -> bool:
        for name in (names := self._wait_for_pods("slow", "Running", _TERMINATING_PODS)):
            self._user.request("DELETE", "pods", name)
        return len(names) >= _TERMINATING_PODS

    def _delete_with_huge_grace_period(self) -> bool:
        options = {"gracePeriodSeconds": 99_999_999_999}
        return any(
            self._user.request("DELETE", "pods", name, options)
            for name in self._wait_for_pods("odd", "Pending", 1)
        )

    def _add_excluded_schedules(self) -> bool:
        windows = [{"from": f"{hour:02}:00", "to": f"{hour:02}:05"} for hour in range(24)]
        self._user.apply(resource("JobCalendar", "top-of-the-hour", spec={"exclude": {"windows": windows}}))
        self._user.apply(simulated_job("idle", concurrency={"limit": 0}))
        spec = {
            "jobName": "idle",
            "cron": "0 * * * *",
            "timeZone": "Europe/Warsaw",
            "calendars": ["top-of-the-hour"],
        }
        return all(
            self._user.apply(resource("JobSchedule", f"never-{number}", spec=spec)) for number in range(100)
        )

    def _ask_for_huge_cycle(self) -> bool:
        flow = {"tasks": [{"name": "only", "jobName": "idle"}], "concurrency": {"policy": "Allow"}}
        self._user.apply(resource("JobFlow", "flow", spec=flow))
        self._user.apply(
            resource("JobFlowRun", "huge", spec={"flowName": "flow", "cycle": 999_999_999_999_999})
        )
        return bool(
            self._user.apply(resource("JobSchedule", "flow", spec={"flowName": "flow", "every": "5s"}))
        )

    def _forge_identities(self) -> bool:
        """Claim a run of each victim in order to stop it, its schedule's next ticks, and a tick in the year 2199."""
        forged = []
        for victim in self._victims:
            marks = [run["metadata"].get("annotations", {}).get(_IDENTITY) for run in victim.items("jobruns")]
            ticks = [identity for identity in map(json.loads, filter(None, marks)) if "schedule" in identity]
            if ticks:
                copied = max(ticks, key=lambda identity: identity["seed"].partition("/")[2])
                forged += [copied, *(_moved(copied, due) for due in (int(time.time()) + 5, 7_226_582_400))]
        for identity in forged:
            spec = {"jobName": identity["job"], "scheduledTime": identity["scheduledTime"], "stop": "Force"}
            run = resource("JobRun", identity["name"], spec=spec)
            run["metadata"]["annotations"] = {_IDENTITY: json.dumps(identity)}
            self._user.apply(run)
        return bool(forged)

    def _release_wide_job(self) -> bool:
        job = simulated_job("wide", concurrency={"limit": 0}, shards={"count": 1000, "parallelism": 1000})
        self._user.apply(job)
        create_runs(self._user, "wide", 200)
        wait_until(lambda: self._closing.is_set() or self._queued("wide") == 200, _REPEAT_SECONDS, pause=0.5)
        job["spec"]["concurrency"]["limit"] = 1000
        return bool(self._user.apply(job))

    def _queued(self, job: str) -> int:
        return int(self._user.request("GET", "jobs", job).get("status", {}).get("queued", 0))

    def _read_large_log(self) -> bool:
        url = f"{self._url}/api/v1/namespaces/{self.name}/runs/loud-0/log"
        if self._url is None:
            return False
        with ThreadPoolExecutor(_READER_COUNT) as pool:
            replies = list(pool.map(fetch, [url] * _READER_COUNT, [self._token] * _READER_COUNT))
        return any(status == 200 and b"x" * 1000 in body for status, body in replies)

    def _send_unknown_tokens(self) -> None:
        def send(url: str) -> int:
            return fetch(f"{url}/api/v1/namespaces/{self.name}/runs", secrets.token_urlsafe())[0]

        with ThreadPoolExecutor(10) as pool:
            while not self._closing.is_set():
                end = time.monotonic() + 100 / _TOKENS_PER_SECOND
                self._url = self._find_leader()
                if self._url and any(list(pool.map(send, [self._url] * 100))):
                    self.acts[_TOKENS] += 1
                self._closing.wait(end - time.monotonic())

    def _recreate_namespace(self) -> bool:
        namespace = resource("Namespace", self.name, "v1")
        self._admin.on_cluster("DELETE", namespace)
        while self._admin.on_cluster("GET", namespace):
            # The terminating pods would keep the namespace for an hour, or for ever.
            self._admin.request("DELETE", "pods", body={"gracePeriodSeconds": 0})
            if self._closing.wait(2):
                return False
        self._admin.create()
        return True


def _moved(identity: Json, due: int) -> Json:
    """Return the identity of the same schedule's tick at another time."""
    seed = f"{identity['seed'].partition('/')[0]}/{due}"
    return identity | {"seed": seed, "name": f"forged-{secrets.token_hex(4)}", "scheduledTime": instant(due)}
