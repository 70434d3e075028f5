"""Begins and ends a maintenance window, for `rota pause --all` and `rota resume --all`."""

from collections.abc import Sequence
from datetime import datetime

import typer

from rota.cli.common import fail, print_stderr
from rota.client import AsyncClient, Maintenance, RunRecord
from rota.client.times import show_time
from rota.client.why.explanation import counted

_MOST_NAMED = 5


async def begin(
    rota: AsyncClient,
    until: datetime,
    *,
    reason: str,
    catch_up: bool,
    drain: bool,
    timeout: float | None,
    selector: str,
    namespace: str | None,
) -> None:
    done = await rota.pause_all(
        until=until, reason=reason, catch_up=catch_up, selector=selector, namespace=namespace
    )
    _report(done, f"paused until {show_time(until)}", "were already paused for longer, and stay so")
    if not drain:
        return
    last_count = 0

    def show_progress(awaited: Sequence[RunRecord]) -> None:
        nonlocal last_count
        if awaited and len(awaited) != last_count:
            print_stderr(
                f"Waiting for {counted(len(awaited), 'run')}: {_some([run.name for run in awaited])}"
            )
        last_count = len(awaited)

    await rota.drain(done.jobs, timeout=timeout, on_wait=show_progress, namespace=namespace)
    typer.echo("No attempt is in progress.")


async def end(rota: AsyncClient, selector: str, namespace: str | None) -> None:
    _report(
        await rota.resume_all(selector=selector, namespace=namespace),
        "resumed",
        "have a pause of their own, which stays",
    )


def _report(done: Maintenance, effect: str, of_paused_longer: str) -> None:
    flows = sum(job.kind == "JobFlow" for job in done.jobs)
    typer.echo(f"{counted(len(done.jobs) - flows, 'Job')} and {counted(flows, 'flow')} {effect}")
    if done.paused_longer:
        typer.echo(f"These {of_paused_longer}: {_some(sorted(job.name for job in done.paused_longer))}")
    for error in done.errors[:_MOST_NAMED]:
        print_stderr(f"rota: {error}")
    if done.errors:
        fail(f"{len(done.errors)} could not be changed; it is safe to repeat the command")


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
