"""Implements `python -m chaos`. Each command starts a sandbox, and exits with 1 if its checks fail."""

import math
import tempfile
from collections import Counter
from pathlib import Path

import typer

from chaos import delays
from chaos import faults as kinds
from chaos import soak as soaking
from chaos.campaign import Outcome, Plan, run_campaign
from chaos.leader import measure
from chaos.mutations import MUTATIONS
from chaos.operators import load
from sandbox.operator_process import own_sandbox

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)

_SHOWN_PER_RULE = 5


@app.command()
def campaign(seed: int = 1, faults: int = 500, schedules: int = 24, minutes: float = math.inf) -> None:
    """Inject faults into three replicas, and check the guarantees."""
    major = (*kinds.MAJOR, *kinds.RESTARTS)
    plan = Plan(seed, faults, major, kinds.MINOR, schedules, real_pods=True, seconds=minutes * 60)
    with own_sandbox(node=True) as box:
        outcome = run_campaign(box, _directory(), plan)
    for name, count in sorted(outcome.faults.items()):
        print(f"{count:5} {name}")
    _print_outcome(outcome)
    raise typer.Exit(bool(outcome.breaches))


@app.command()
def mutations(seed: int = 1, only: str | None = None) -> None:
    """Remove each safeguard from a copy of the operator, and check that the campaign notices."""
    if not (chosen := [mutation for mutation in MUTATIONS if only in (None, mutation.name)]):
        raise typer.BadParameter(f"--only takes one of: {', '.join(mutation.name for mutation in MUTATIONS)}")
    caught = []
    with own_sandbox(node=False) as box:
        for mutation in chosen:
            directory = _directory()
            _print_outcome(outcome := run_campaign(box, directory, mutation.plan(directory, seed)))
            caught.append(any(breach.rule is mutation.breaks for breach in outcome.breaches))
            print(f"Without the {mutation.name}: {'caught' if caught[-1] else 'NOT CAUGHT'}\n")
    raise typer.Exit(not all(caught))


@app.command()
def soak(minutes: float = typer.Option(60, min=2)) -> None:
    """Run a steady workload, and check that memory, connections and tables do not grow."""
    with own_sandbox(node=False) as box:
        raise typer.Exit(not soaking.soak(box, _directory(), minutes))


@app.command()
def takeover(schedules: int = typer.Option(10_000, min=1), rounds: int = 3) -> None:
    """Time the launches across clean shutdowns and crashes, with a warm standby."""
    with own_sandbox(node=False) as box:
        raise typer.Exit(not delays.takeovers(box, _directory(), schedules=schedules, rounds=rounds))


@app.command()
def leader(stalls: int = 10, slow_minutes: float = 10, rounds: int = 3) -> None:
    """Count the changes of leader while the API server is slow, and time them when the leader is cut off."""
    with own_sandbox(node=False) as box:
        held = measure(box, _directory(), stalls=stalls, slow_minutes=slow_minutes, rounds=rounds)
    raise typer.Exit(not held)


@app.command()
def tenants(runs: int = 1000) -> None:
    """Time one tenant's launches while other tenants overload Rota or have their pods refused."""
    with own_sandbox(node=False) as box:
        delays.beside_noisy_tenants(box, _directory(), runs=runs)


def _directory() -> Path:
    directory = Path(tempfile.mkdtemp(prefix="rota-chaos-"))
    print(f"Logs are in {directory}", flush=True)
    return directory


def _print_outcome(outcome: Outcome) -> None:
    evidence, counts = outcome.evidence, Counter[str]()
    for finding in outcome.findings:
        counts[label := f"{'excused' if finding.excused else 'BREACH'}, {finding.rule}"] += 1
        if counts[label] <= _SHOWN_PER_RULE:
            print(f"{label}: {finding.detail}")
    for label, count in counts.items():
        print(f"{count:5} {label}")
    print(f"Terms led: {outcome.terms_by_clock}")
    print(
        f"{outcome.faults.total()} faults, {outcome.due_times} due times, {len(evidence.requests)} JobRuns,"
        f" {len(evidence.round_robin_trials)} round-robin trials,"
        f" {len(evidence.pods)} pods: {len(outcome.breaches)} breaches ({load()})"
    )


if __name__ == "__main__":
    app()
