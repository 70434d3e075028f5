"""Times the commands of someone who is on call, with 100,000 and with a million runs in history."""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial

from benchmarks import objects
from benchmarks.api import WatchEvent, next_events
from benchmarks.cpu import Usage
from benchmarks.harness import Harness, sql
from rota.policy.runs.identity import IDENTITY_ANNOTATION, Identity
from rota.store.attempts import ATTEMPTS
from rota.store.runs import RUNS
from sandbox.client import path_of

_SIZES = {"tenth": 100_000, "full": 1_000_000}
_JOBS = 200
_RUNS_PER_DAY = 10_000
_LOOPED_RUNS = 5
_FAILED = "past-97"
# One run in 97 has failed, with one of five errors. Each run has a log of about 2 KB.
_COMMANDS = {
    "report": "report",
    "why": f"why {_FAILED}",
    "template": f"status {_FAILED} -o yaml",
    "audit": "audit",
    "plan": "rerun --failed --dry-run",
    "rerun": "rerun past-{run}",
    "drain": "pause --all --for 1h --drain",
    "resume": "resume --all",
    "status": f"status {_FAILED}",
}
_FINISH = f"now() - nth * interval '1 day' / {_RUNS_PER_DAY}"
_START = f"{_FINISH} - interval '30 seconds'"
_ATTEMPT = "'past-' || nth || '-0-1'"
# A key has only the letters and digits of base 32.
_KEY = "translate(md5(nth::text), '0189', 'wxyz')"
_RESULT = {
    "phase": "CASE WHEN nth % 97 = 0 THEN 'Failed' ELSE 'Succeeded' END",
    "reason": "CASE WHEN nth % 97 = 0 THEN 'Error' ELSE 'Completed' END",
    "message": "CASE WHEN nth % 97 = 0 THEN 'Container main exited with code 1' ELSE '' END",
    "exit_code": "(nth % 97 = 0)::integer",
    "create_time": _START,
    "start_time": _START,
    "finish_time": _FINISH,
}
_PAST_RUN = _RESULT | {
    "key": _KEY,
    "name": "'past-' || nth",
    "job_id": "owner.id",
    "job_name": "owner.name",
    "attempt_name": _ATTEMPT,
    "scheduled_time": _START,
    "uid": "NULL",
    "has_object": "false",
    "kept": "false",
}
_PAST_ATTEMPT = _RESULT | {
    "name": _ATTEMPT,
    "run_key": _KEY,
    "spec": "owner.spec",
    "in_cluster": "false",
    "log": "'Done'",
}


@dataclass(frozen=True)
class _Person:
    environment: dict[str, str]

    def seconds_for(self, command: str) -> float:
        began = time.monotonic()
        arguments = [sys.executable, "-m", "rota", *command.split()]
        subprocess.run(arguments, env=self.environment, check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - began


async def on_call(harness: Harness) -> None:
    """Time the report, the audit, why, rerun, a maintenance window and a search of logs, on two sizes of history."""
    names = harness.names(_JOBS)
    await harness.api.create_all(
        objects.job(harness.namespace, name, history={"retention": "365d"}) for name in names
    )
    async with harness.api.watch(harness.path("pods")) as seen, harness.rota() as rota:
        await harness.api.create(
            objects.resource("JobRun", harness.namespace, "first", {"jobName": names[0]})
        )
        await harness.end_pod((await next_events(seen, 1))[0].metadata["name"])
        await rota.wait_until_synced(jobs=len(names))
        await harness.wait_until_idle()
    kubeconfig = _kubeconfig_with_token(harness)
    filled = 0
    runs_to_repeat = itertools.count(1)
    for case, size in _SIZES.items():
        await asyncio.to_thread(_add_history, rota.database_url, filled + 1, filled := harness.scaled(size))
        async with harness.rota(rota.database_url) as rota:
            person = _Person(os.environ | {"KUBECONFIG": kubeconfig, "ROTA_SERVER": rota.process.url})
            await harness.wait_until_idle()
            for _ in range(harness.rounds):
                await _measure(harness, case, person, next(runs_to_repeat))
    await harness.wipe()


async def _measure(harness: Harness, case: str, person: _Person, run: int) -> None:
    before = Usage.so_far()
    seconds = {}
    async with harness.api.watch(harness.path("pods")) as seen:
        for name, command in _COMMANDS.items():
            seconds[name] = await asyncio.to_thread(person.seconds_for, command.format(run=run))
            if name == "rerun":
                # The drain would otherwise wait for this pod.
                await harness.end_pod((await next_events(seen, 1))[0].metadata["name"])
                await harness.wait_until_idle()
    one_log = statistics.median(
        [person.seconds_for(f"logs past-{number + 1}") for number in range(_LOOPED_RUNS)]
    )
    seconds["loop"] = one_log * min(_RUNS_PER_DAY, harness.scaled(_SIZES[case]))
    seconds["search"] = person.seconds_for("logs --grep order.97$")
    harness.record.add(
        case, Usage.so_far().since(before), **seconds, **await _ticks_beside_search(harness, person)
    )


async def _ticks_beside_search(harness: Harness, person: _Person) -> dict[str, float]:
    """Time another namespace's every-second schedule while the logs of ten days are searched."""
    await harness.api.create(objects.job(harness.neighbour, "tick", concurrency={"policy": "Allow"}))
    async with harness.api.watch(path_of("pods", harness.neighbour)) as seen:
        await harness.api.create(objects.schedule(harness.neighbour, "tick", every="1s"))
        await next_events(seen, 1)
        seconds = await asyncio.to_thread(person.seconds_for, "logs --grep order.97$ --since 10d")
        pods = await next_events(seen, max(1, int(seconds)))
    delays = [_delay_of(pod) for pod in pods]
    harness.box.kubectl("-n", harness.neighbour, "delete", "rsched,rjob", "tick", "--cascade=foreground")
    return {"long_search": seconds, "median_tick": statistics.median(delays), "worst_tick": max(delays)}


def _delay_of(pod: WatchEvent) -> float:
    identity = Identity.model_validate_json(pod.metadata["annotations"][IDENTITY_ANNOTATION])
    return pod.time - identity.scheduled_time.timestamp()


def _kubeconfig_with_token(harness: Harness) -> str:
    kubectl = partial(harness.box.kubectl, "-n", harness.namespace)
    kubectl(
        "create",
        "rolebinding",
        "person",
        "--clusterrole=cluster-admin",
        f"--serviceaccount={harness.namespace}:default",
    )
    config = json.loads(harness.box.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": kubectl("create", "token", "default").stdout.strip()}
    config["contexts"][0]["context"]["namespace"] = harness.namespace
    path = harness.scratch / "person"
    path.write_text(json.dumps(config))
    return str(path)


def _add_history(url: str, first: int, last: int) -> None:
    """Add copies of the first run and of its attempt, spread over the Jobs, at a steady rate back in time."""
    numbers = f"""generate_series({first}, {last}) AS nth JOIN (
        SELECT id, name, spec, row_number() OVER (ORDER BY id) - 1 AS place FROM jobs
        WHERE starts_with(name, 'job-')
    ) AS owner ON place = nth % (SELECT count(*) FROM jobs WHERE starts_with(name, 'job-'))"""
    for table, source, columns, changed in (
        ("past_runs", "runs WHERE name = 'first'", RUNS.field_names, _PAST_RUN),
        (
            "attempts",
            "attempts JOIN (SELECT key FROM runs WHERE name = 'first') AS run ON key = run_key",
            ATTEMPTS.field_names,
            _PAST_ATTEMPT,
        ),
    ):
        values = ", ".join(changed.get(column, f"original.{column}") for column in columns)
        sql(
            url,
            f"""INSERT INTO {table} ({", ".join(columns)})
            SELECT {values} FROM (SELECT * FROM {source}) AS original, {numbers}""",
        )
    sql(
        url,
        f"""INSERT INTO logs (attempt_name, container, content, truncated, last_line)
        SELECT {_ATTEMPT}, 'main', convert_to(repeat('working on part ' || nth || E'\\n', 80) || line, 'UTF8'),
            false, line
        FROM generate_series({first}, least({last}, {10 * _RUNS_PER_DAY})) AS nth,
            LATERAL (SELECT 'error ' || chr(97 + nth % 5) || ' in order ' || nth AS line) AS last""",
    )
    sql(
        url,
        """UPDATE jobs SET last_success_time = now(), average_duration = '30 seconds', recent_seconds = '{30,30,30}',
            sweep_at = NULL""",
    )
    sql(url, "VACUUM ANALYZE")
    sql(url, "CHECKPOINT")
