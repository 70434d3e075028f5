"""Empties or restores the database while the replicas are running, and keeps what it held as evidence."""

import subprocess
import time

import psycopg
from psycopg.conninfo import conninfo_to_dict

from chaos.environment import Environment
from chaos.evidence import Loss
from chaos.namespace import FINISHED
from chaos.records import read_history
from chaos.workload import Workload


def take_dump(env: Environment) -> None:
    _run(
        env,
        "pg_dump",
        "--format=custom",
        f"--file={env.directory / 'dump'}",
        f"--dbname={env.database}",
    )


def empty(env: Environment) -> bool:
    return _replace(env, restoring=False)


def restore(env: Environment) -> bool:
    """Restore the dump that was taken after the previous loss, or at the start of the campaign."""
    return _replace(env, restoring=True)


def _replace(env: Environment, *, restoring: bool) -> bool:
    name = conninfo_to_dict(env.database)["dbname"]
    with psycopg.connect(env.database, dbname="postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}_next")
        if restoring:
            _run(env, "pg_restore", f"--dbname={env.database}_next", str(env.directory / "dump"))
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        admin.execute(f"ALTER DATABASE {name} RENAME TO {name}_lost")
        admin.execute(f"ALTER DATABASE {name}_lost ALLOW_CONNECTIONS true")
        losses = [_loss_so_far(workload, f"{env.database}_lost") for workload in env.workloads]
        admin.execute(f"ALTER DATABASE {name}_next RENAME TO {name}")
        admin.execute(f"DROP DATABASE {name}_lost WITH (FORCE)")
    time.sleep(1)  # The last leader may not have logged yet that its term is over.
    env.leader()
    for workload, loss in zip(env.workloads, losses, strict=True):
        _forget_what_is_gone(workload, loss)
        workload.evidence.losses.append(loss)
    take_dump(env)
    return True


def _loss_so_far(workload: Workload, lost_database: str) -> Loss:
    history = read_history(lost_database, workload.namespace.name)
    shown = workload.namespace.phases("jobruns") | workload.namespace.phases("jobflowruns")
    finished = {run for run, phase in shown.items() if phase in FINISHED}
    return Loss(history, workload.observer.version, set(), finished, set(shown), time.time())


def _forget_what_is_gone(workload: Workload, loss: Loss) -> None:
    # A pod that was deleted before the new database had a leader has left no trace for Rota to find.
    loss.pods_present = {pod["metadata"]["uid"] for pod in workload.namespace.items("pods")}
    # Neither has a JobRun of a round-robin trial, which the campaign deletes when the trial ends.
    trial_runs = {run for trial in list(workload.evidence.round_robin_trials) for run in trial.groups}
    deleted = trial_runs - workload.namespace.phases("jobruns").keys()
    loss.shown -= deleted
    loss.shown_finished -= deleted


def _run(env: Environment, tool: str, *arguments: str) -> None:
    subprocess.run([env.box.tool(tool), *arguments], check=True)
