"""Lists the runs that `rota rerun` would run again, asks, and runs them."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import suppress

import typer

from rota.cli.common import EXIT_FAILURE, EXIT_USAGE, Format, fail, print_stderr
from rota.cli.handlers import selection
from rota.cli.handlers.output import MACHINE_FORMATS, TableColumn, as_json, print_json, print_list
from rota.client import AsyncClient, ForbiddenError, NotFoundError, Rerun, RerunPlan, RerunRecord, RotaError
from rota.client.objects import RUN_KINDS
from rota.client.why.explanation import counted
from rota.model.on_call_records import LeftOut
from rota.model.records import WorkKind

_JOBS_AT_ONCE = 8
_WHY_LEFT_OUT: dict[LeftOut, str] = {
    "Task": "of tasks whose cycles have not failed",
    "Notification": "of notifications",
    "Unavailable": "whose Job or flow is gone or suspended",
    "GivenUp": "of cycles that were given up on or rejected",
    "Repeated": "that were already run again",
    "Superseded": "that a later success has superseded (--superseded includes them)",
    "FailedAgain": "of earlier reruns (--again includes them)",
}
_COLUMNS: list[TableColumn[RerunRecord]] = [
    TableColumn("NAMESPACE", lambda run: run.job.namespace),
    TableColumn("NAME", lambda run: run.name),
    TableColumn("JOB", lambda run: f"flow/{run.job.name}" if run.job.kind == "JobFlow" else run.job.name),
    TableColumn("SCHEDULED", lambda run: run.scheduled_time),
    TableColumn("REASON", lambda run: run.reason),
    TableColumn("CAUSE", lambda run: run.cause, wide=True),
]


async def jobs_with_labels(
    rota: AsyncClient, selector: str, namespace: str | None
) -> set[tuple[str, WorkKind, str]] | None:
    if not selector:
        return None
    sources = await selection.history_sources(rota, None, selector, namespace)
    if not sources:
        fail(f"no Job or flow has the labels {selector}; check -l and the namespace")
    return {(source.namespace or "", source.kind, source.name or "") for source in sources}


async def plan_for_names(rota: AsyncClient, references: Sequence[str]) -> RerunPlan:
    return RerunPlan(
        items=[await _find(rota, reference) for reference in dict.fromkeys(references)], left_out={}
    )


async def _find(rota: AsyncClient, reference: str) -> RerunRecord:
    kind, name = selection.split_reference(reference, ("JobRun", "JobFlowRun"))
    try:
        return await rota.plan_rerun(name, kind="JobFlow" if kind == "JobFlowRun" else "Job")
    except NotFoundError:
        if kind is None:
            with suppress(NotFoundError, ForbiddenError):
                return await rota.plan_rerun(name, kind="JobFlow")
        raise


def print_plan(plan: RerunPlan, output: Format, *, is_answer: bool, all_namespaces: bool) -> None:
    """A format for programs has room for only one list, which is that of the results unless the plan is the answer."""
    if is_answer or output in (Format.TABLE, Format.WIDE):
        columns = _COLUMNS if all_namespaces else _COLUMNS[1:]
        print_list(plan.items, columns, output, name=_path_of, empty="Nothing needs to run again.")
    for why, count in plan.left_out.items():
        print_stderr(f"Left out: {counted(count, 'failure')} {_WHY_LEFT_OUT[why]}.")


def confirm(plan: RerunPlan, *, needs_answer: bool) -> None:
    if not (plan.items and needs_answer):
        return
    typer.echo(f"Run these {len(plan.items)} again? [y/N] ", nl=False, err=True)
    if not (answer := sys.stdin.readline()):
        fail("there was no answer, so nothing was started; give --yes to go ahead without one", EXIT_USAGE)
    if answer.strip().lower() not in ("y", "yes"):
        fail("nothing was started")


async def carry_out(rota: AsyncClient, plan: RerunPlan, output: Format, *, again: bool, wait: bool) -> None:
    """One failure does not stop the rest. The runs of one Job are requested in order, and several Jobs at once."""
    by_job: dict[object, list[RerunRecord]] = {}
    for run in plan.items:
        by_job.setdefault(run.job, []).append(run)
    remaining = iter(by_job.values())
    done: list[tuple[RerunRecord, Rerun]] = []

    async def work() -> None:
        for run in (run for of_job in remaining for run in of_job):
            try:
                done.append((run, await rota.rerun(run, again=again)))
            except RotaError as error:
                print_stderr(f"rota: {run.name}: {error}")
            else:
                _print_outcome(*done[-1], output)

    await asyncio.gather(*(work() for _ in range(_JOBS_AT_ONCE)))
    if output in MACHINE_FORMATS:
        print_json(
            {
                "items": [
                    as_json(rerun) | {"of": run.name, "namespace": run.job.namespace} for run, rerun in done
                ]
            },
            output,
        )
    if wait:
        ended = [
            await rota.wait(rerun.name, kind=rerun.kind, namespace=run.job.namespace) for run, rerun in done
        ]
        if failed := [f"{run.name} is {run.phase}" for run in ended if not run.phase.successful]:
            fail("; ".join(failed))
    if len(done) < len(plan.items):
        raise typer.Exit(EXIT_FAILURE)


def _print_outcome(run: RerunRecord, rerun: Rerun, output: Format) -> None:
    path = f"{RUN_KINDS[rerun.kind].lower()}/{rerun.name}"
    if rerun.outcome == "started":
        effect = f"repeats {run.name}"
    elif rerun.outcome == "repaired":
        effect = f"reruns {', '.join(rerun.tasks)}"
    elif rerun.name == run.name:
        effect = "was already repaired in this way; give --again to do so once more"
    else:
        effect = f"has already repeated {run.name}"
    if output not in MACHINE_FORMATS:
        typer.echo(path if output is Format.NAME else f"{path} {effect}")


def _path_of(run: RerunRecord) -> str:
    return f"{RUN_KINDS[run.job.kind].lower()}/{run.name}"
