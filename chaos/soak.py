"""Runs a steady workload without faults, and samples the operators and the database to find anything that grows."""

import json
import signal
import statistics
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

from chaos.namespace import Namespace, wait_until
from chaos.operators import SOURCE, start_operator
from chaos.scenarios import SCENARIOS, Scale
from chaos.workload import Workload
from sandbox import Sandbox
from sandbox.operator_process import OperatorProcess

Sample = dict[str, float]

_SAMPLE_SECONDS = 30
_RETENTION = "2m"
_TOLERATED_GROWTH, _TOLERATED_NOISE = 1.1, 5


def soak(box: Sandbox, directory: Path, minutes: float) -> bool:
    """Run the soak test, and return whether nothing grew."""
    namespace, database = Namespace(box), box.postgres.create_database()
    settings = {"namespace": namespace.name, "kubeconfig": box.kubeconfig, "database_url": database}
    with ExitStack() as stack, (directory / "samples.jsonl").open("w") as record:
        operators = {}
        for role, event in (("leader", "Leading"), ("standby", "Standing by")):
            log = directory / f"{role}.log"
            operators[role] = stack.enter_context(start_operator(log, source=SOURCE, skew=0, **settings))
            operators[role].wait_for(event)
        workloads = []
        for scenario in SCENARIOS:
            workload = Workload(Namespace(box), seed=0, retention=_RETENTION, ttl="1m")
            workloads.append(stack.enter_context(closing(workload)))
            scenario(workload, Scale())
        samples, end = [], time.monotonic() + minutes * 60
        while time.monotonic() < end:
            time.sleep(_SAMPLE_SECONDS)
            samples.append(_sample_database(database))
            for role, operator in operators.items():
                samples[-1] |= {f"{role} {name}": value for name, value in _sample_process(operator).items()}
            print(json.dumps(samples[-1]), file=record, flush=True)
        terms = sum(len(operator.entries("Leading")) for operator in operators.values())
        for workload in workloads:
            workload.stop_producing()
    pods = sum(len(workload.observer.pods) for workload in workloads)
    print(f"{minutes:g} minutes, {pods} pods, {terms} term(s)")
    return report(samples)


def report(samples: list[Sample]) -> bool:
    """Compare the last third of the samples with the middle third, and return whether nothing grew.

    In a soak of an hour, each third covers two whole rounds of the slowest cleanup.
    """
    third, flat = max(1, len(samples) // 3), True
    for name in samples[-1]:
        early, late = (
            statistics.median(sample[name] for sample in part)
            for part in (samples[third : 2 * third], samples[-third:])
        )
        grew = late > early * _TOLERATED_GROWTH + _TOLERATED_NOISE
        flat &= not grew
        print(f"{name:32} {early:10.1f} {late:10.1f} {'GREW' if grew else ''}")
    return flat


def _sample_process(operator: OperatorProcess) -> Sample:
    process = Path(f"/proc/{operator.process.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    counts = operator.log.with_name(f"{operator.process.pid}.counts")
    counts.write_text("")
    operator.process.send_signal(signal.SIGUSR1)
    tasks, objects = map(int, wait_until(counts.read_text, 30).split())
    return {
        "memory, MiB": int(status["VmRSS"].split()[0]) / 1024,
        "threads": int(status["Threads"]),
        "open files": len(list((process / "fd").iterdir())),
        "tasks": tasks,
        "objects, thousands": objects / 1000,
        "metric series": sum(not line.startswith("#") for line in operator.fetch("/metrics").splitlines()),
    }


def _sample_database(url: str) -> Sample:
    with psycopg.connect(url, autocommit=True) as connection:

        def value(statement: str) -> float:
            return float(connection.execute(statement).fetchall()[0][0])

        tables = [
            name for (name,) in connection.execute("SELECT relname FROM pg_stat_user_tables ORDER BY 1")
        ]
        sizes = {f"{name}, MiB": value(f"SELECT pg_total_relation_size('{name}')") / 2**20 for name in tables}
        rows = {f"{name}, rows": value(f"SELECT count(*) FROM {name}") for name in tables}
        sessions = value("SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()")
    return {"database connections": sessions, **rows, **sizes}
