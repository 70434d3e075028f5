"""Runs a steady workload without faults, and samples the operators and the database to find anything that grows."""

import json
import signal
import statistics
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

from chaos.namespace import Namespace, wait_until
from chaos.operators import SOURCE, load, start_operator
from chaos.requirements import print_requirements
from chaos.scenarios import SCENARIOS, Scale
from chaos.workload import Workload
from sandbox import Sandbox
from sandbox.operator_process import OperatorProcess, metrics_token

Sample = dict[str, float]

_SAMPLE_SECONDS = 30
_RETENTION = "2m"
_TOLERANCE, _TOLERATED_NOISE = 0.1, 5
_LEAST_MINUTES = 30
_NEW_PODS = "new pods"


def soak(box: Sandbox, directory: Path, minutes: float) -> bool:
    """Run the soak test, and return whether it passed."""
    namespace, database = Namespace(box), box.postgres.create_database()
    settings = {"namespace": namespace.name, "kubeconfig": box.kubeconfig, "database_url": database}
    with ExitStack() as stack, (directory / "samples.jsonl").open("w") as record:
        operators = {}
        for role, event in (("leader", "Leading"), ("standby", "Standing by")):
            log = directory / f"{role}.log"
            operators[role] = stack.enter_context(start_operator(log, source=SOURCE, skew=0, **settings))
            operators[role].metrics_token = metrics_token(box.kubeconfig)
            operators[role].wait_for(event)
        workloads = []
        for scenario in SCENARIOS:
            workload = Workload(Namespace(box), seed=0, retention=_RETENTION, ttl="1m")
            workloads.append(stack.enter_context(closing(workload)))
            scenario(workload, Scale())
        samples: list[Sample] = []
        began, pods = time.monotonic(), 0
        for number in range(1, int(minutes * 60 / _SAMPLE_SECONDS) + 1):
            time.sleep(max(0, began + number * _SAMPLE_SECONDS - time.monotonic()))
            _age_the_audit(database)
            before, pods = pods, sum(len(workload.observer.pods) for workload in workloads)
            sample = {_NEW_PODS: pods - before, **_sample_cluster(workloads), **_sample_database(database)}
            for role, operator in operators.items():
                sample |= {f"{role} {name}": value for name, value in _sample_process(operator).items()}
            samples.append(sample)
            print(json.dumps(sample), file=record, flush=True)
        terms = sum(len(operator.entries("Leading")) for operator in operators.values())
        for workload in workloads:
            workload.stop_producing()
    print(f"{minutes:g} minutes, {pods} pods ({load()})")
    return report(samples, terms)


def report(samples: list[Sample], terms: int) -> bool:
    """Compare the last third of the samples with the middle third, and return whether the soak passed.

    The first third is for warming up. The rows of deleted Jobs are purged every ten minutes, so in a soak of an
    hour each third covers two whole rounds of that. An operator that has stopped working does not grow either, so
    the two thirds must also have done about the same work, in one term.
    """
    third, grown = max(1, len(samples) // 3), []
    middle, last = samples[-2 * third : -third], samples[-third:]
    print(f"{'Median':32} {'middle':>10} {'last':>10}")
    for name in samples[-1]:
        early, late = (statistics.median(sample[name] for sample in part) for part in (middle, last))
        print(f"{name:32} {early:10.1f} {late:10.1f}")
        if name != _NEW_PODS and late > early * (1 + _TOLERANCE) + _TOLERATED_NOISE:
            grown.append(name)
    early, late = (sum(sample[_NEW_PODS] for sample in part) for part in (middle, last))
    return print_requirements(
        {
            f"The soak lasted at least {_LEAST_MINUTES} minutes, so its thirds can be compared": (
                len(samples) * _SAMPLE_SECONDS >= _LEAST_MINUTES * 60
            ),
            f"The work was steady: {early:.0f} pods, then {late:.0f}": abs(late - early) < early * _TOLERANCE,
            f"Changes of leader: {terms - 1}": terms == 1,
            f"Grew: {'; '.join(grown) or 'nothing'}": not grown,
        }
    )


def _age_the_audit(url: str) -> None:
    """Make the audit's entries expire as soon as runs do. No setting shortens their 90 days."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            "UPDATE audit_entries SET time = time - interval '90 days' WHERE time < now() - %s::interval",
            [_RETENTION],
        )


def _sample_cluster(workloads: list[Workload]) -> Sample:
    return {
        f"{plural} in the cluster": sum(len(workload.namespace.items(plural)) for workload in workloads)
        for plural in ("pods", "jobruns", "jobflowruns")
    }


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
        "metric series": sum(not line.startswith("#") for line in operator.scrape().splitlines()),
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
