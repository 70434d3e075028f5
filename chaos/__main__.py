"""Implements `python -m chaos`. Each command starts a sandbox, and exits with 1 if its checks fail."""

import math
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from chaos import delays
from chaos import faults as kinds
from chaos import soak as soaking
from chaos.campaign import Outcome, Plan, Verdict, judge, run_campaign
from chaos.checker.reading import skipped_ticks
from chaos.cutover import round_trip
from chaos.estimates import summarize
from chaos.events import exactly_one_run_each
from chaos.evidence import load_evidence
from chaos.isolation import beside_hostile_namespace
from chaos.leader import measure
from chaos.mutations import MUTATIONS
from chaos.operators import load
from chaos.worker_faults import WORKER_FAULTS
from sandbox.operator_process import own_sandbox

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)

_SHOWN_PER_RULE = 5
_HOSTILE_MINUTES = 2.5
_EVENTS = 5000


@app.command(name="all")
def hostile_and_campaign(seed: int = 1, faults: int = 500) -> None:
    """Run `hostile`, `events` and `campaign`."""
    isolated = _run_hostile(_HOSTILE_MINUTES)
    once_each = _run_events(_EVENTS, seed)
    passed = _run_campaign(_full_plan(seed, faults))
    print(f"The hostile namespace alone: {_word(isolated)}. The events: {_word(once_each)}.")
    print(f"The campaign: {_word(passed)}.")
    raise typer.Exit(not (isolated and once_each and passed))


@app.command()
def hostile(minutes: float = _HOSTILE_MINUTES) -> None:
    """Check that a hostile namespace costs another namespace no tick, no time and no log."""
    raise typer.Exit(not _run_hostile(minutes))


@app.command()
def campaign(
    seed: int = 1,
    faults: int = 500,
    schedules: int = 24,
    minutes: float = math.inf,
    hostile: bool = True,
    late_seconds: float = Plan.late_seconds,
) -> None:
    """Inject faults into three replicas, and check the guarantees."""
    plan = replace(
        _full_plan(seed, faults),
        schedules=schedules,
        seconds=minutes * 60,
        hostile=hostile,
        late_seconds=late_seconds,
        quiet_seconds=3 * late_seconds,
    )
    raise typer.Exit(not _run_campaign(plan))


@app.command()
def workers(seed: int = 1, faults: int = 200, minutes: float = math.inf) -> None:
    """Run a campaign with only the workers' namespace, and with no loss of the database to excuse anything."""
    major = [fault for fault in kinds.MAJOR if fault not in kinds.LOSSES]
    plan = Plan(seed, faults, major, WORKER_FAULTS, seconds=minutes * 60, scenarios=(), workers=True)
    raise typer.Exit(not _run_campaign(plan))


@app.command()
def check(directory: Annotated[Path, typer.Argument(exists=True, file_okay=False)]) -> None:
    """Check the evidence that an earlier campaign left in this directory."""
    _print_verdict(verdict := judge(load_evidence(directory / "evidence.json")))
    raise typer.Exit(not verdict.passed)


@app.command()
def mutations(names: Annotated[list[str] | None, typer.Argument()] = None, seed: int = 1) -> None:
    """Put each mistake, or each of the named ones, into a copy of the operator, and check that it is caught."""
    known = {mutation.name: mutation for mutation in MUTATIONS}
    if set(names or ()) - known.keys():
        raise typer.BadParameter(f"the mutations are: {', '.join(known)}")
    results = []
    with own_sandbox(node=False) as box:
        for mutation in (known[name] for name in names or known):
            directory, began = _directory(), time.monotonic()
            _print_outcome(outcome := run_campaign(box, directory, mutation.plan(directory, seed)))
            count = sum(breach.rule is mutation.breaks for breach in outcome.verdict.breaches)
            results.append((mutation, count, time.monotonic() - began))
    for mutation, count, seconds in results:
        print(
            f"{mutation.name:24} {'caught' if count else 'NOT CAUGHT':10} {seconds:3.0f} s {count:4} {mutation.breaks}"
        )
    raise typer.Exit(not all(count for _, count, _ in results))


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


@app.command()
def cutover(cronjobs: int = typer.Option(200, min=2)) -> None:
    """Move every-minute CronJobs to Rota and back, kill each command halfway, and count the runs."""
    with own_sandbox(node=False) as box:
        trial, breaches = round_trip(box, _directory(), cronjobs)
    for step, seconds in trial.seconds.items():
        print(f"{seconds:5.1f} s {step}")
    print(*breaches, sep="\n")
    print(f"Runs: {_listed(Counter(system for *_, system in trial.starts))}: {len(breaches)} breaches")
    raise typer.Exit(bool(breaches))


@app.command()
def events(count: int = typer.Option(_EVENTS, min=1), seed: int = 1) -> None:
    """Send each event three times to two gateways, kill them and the leader, and count the runs."""
    raise typer.Exit(not _run_events(count, seed))


def _run_events(count: int, seed: int) -> bool:
    with own_sandbox(node=False) as box:
        return exactly_one_run_each(box, _directory(), count, seed)


def _directory() -> Path:
    directory = Path(tempfile.mkdtemp(prefix="rota-chaos-"))
    print(f"Logs are in {directory}", flush=True)
    return directory


def _word(passed: bool) -> str:
    return "passed" if passed else "FAILED"


def _run_hostile(minutes: float) -> bool:
    with own_sandbox(node=True) as box:
        return beside_hostile_namespace(box, _directory(), minutes)


def _full_plan(seed: int, faults: int) -> Plan:
    major = (*kinds.MAJOR, *kinds.RESTARTS)
    minor = (*kinds.MINOR, *WORKER_FAULTS)
    return Plan(seed, faults, major, minor, 24, real_pods=True, hostile=True, workers=True)


def _run_campaign(plan: Plan) -> bool:
    with own_sandbox(node=True) as box:
        outcome = run_campaign(box, _directory(), plan)
    for name, count in (*sorted(outcome.faults.items()), *sorted(outcome.hostile_acts.items())):
        print(f"{count:5} {name}")
    print(*summarize(outcome.estimate_errors), sep="\n")
    _print_outcome(outcome)
    return outcome.verdict.passed


def _print_outcome(outcome: Outcome) -> None:
    print(f"{outcome.faults.total()} faults ({load()}). Terms led: {outcome.terms_by_clock}")
    _print_verdict(outcome.verdict)


def _print_verdict(verdict: Verdict) -> None:
    counts, totals, skips = Counter[str](), Counter[str](), Counter[str]()
    for finding in verdict.findings:
        counts[label := f"{'excused' if finding.excused else 'BREACH'}, {finding.rule}"] += 1
        if counts[label] <= _SHOWN_PER_RULE:
            print(f"{label}: {finding.detail}")
    for label, count in counts.items():
        print(f"{count:5} {label}")
    for evidence in verdict.evidence:
        skips.update(reason for _, _, reason in skipped_ticks(evidence))
        totals.update(
            {
                "due times": sum(map(len, evidence.due_times.values())),
                "JobRuns": len(evidence.requests),
                "round-robin trials": len(evidence.round_robin_trials),
                "stops": len(evidence.stops),
                "pauses": len(evidence.pauses),
                "pods": len(evidence.pods),
                "submitted runs": len(evidence.workers.acknowledged),
                "executions on workers": len(evidence.workers.executions),
                "failed calls": len(evidence.workers.client_errors),
            }
        )
    print(f"Skips checked: {_listed(skips)}")
    if delays := verdict.delays:
        figures = f"median {statistics.median(delays):.2f} s, most {max(delays):.2f} s"
        print(f"Lateness: {len(delays)} due times judged, {figures}")
    else:
        print("FAILED: no due time fell into a quiet stretch, so lateness was not judged")
    print(
        f"{len(verdict.evidence)} namespaces, {_listed(totals)}: {len(verdict.breaches)} breaches\n",
        flush=True,
    )


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


if __name__ == "__main__":
    app()
