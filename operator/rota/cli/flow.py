"""The `rota flow` commands."""

from typing import Annotated

import typer

from rota.cli.common import (
    EXIT_USAGE,
    Format,
    OptionalText,
    Output,
    ParameterAssignments,
    Target,
    Timeout,
    Wait,
    cluster_command,
    fail,
    flag,
    option,
    read_assignments,
)
from rota.cli.completion import name_argument
from rota.cli.files import Files
from rota.cli.running import Force, IdempotencyKey, LatestDefinition, Priority, RunName, ScheduledTime, Ttl

flow = typer.Typer(help="Run, inspect and repair flows.", no_args_is_help=True)

CycleArgument = Annotated[str, name_argument("CYCLE", "JobFlowRun", help="A JobFlowRun's name.")]
TaskArgument = Annotated[str, typer.Argument(metavar="TASK", help="One of its tasks.", show_default=False)]
ItemOption = Annotated[
    int | None, option(metavar="INDEX", min=0, help="With forEach: only this item, counted from 0.")
]
RevisionOption = Annotated[
    int | None,
    option(metavar="N", min=1, help="Only if this revision is waiting. Default: the one that is now."),
]
ReasonOption = Annotated[str, option(metavar="TEXT", help="Why you are doing this. It is kept in history.")]


@flow.command()
@cluster_command
async def run(
    target: Target,
    flow: Annotated[str, name_argument("FLOW", "JobFlow", help="The JobFlow to run.")],
    parameters: ParameterAssignments = None,
    cycle: Annotated[int | None, option(metavar="N", min=0, help="Its number. Default: the next.")] = None,
    start_at: Annotated[
        list[str] | None, option(metavar="TASK", help="Begin here. Repeat it for more.")
    ] = None,
    wait: Wait = False,
    timeout: Timeout = None,
    name: RunName = None,
    scheduled_time: ScheduledTime = None,
    ttl: Ttl = None,
    idempotency_key: IdempotencyKey = None,
    priority: Priority = None,
    output: Output = Format.TABLE,
) -> None:
    """Start a cycle.

    With --scheduled-time, the cycle's date is the one in the zone that all of the flow's schedules share, or
    else in the flow's timeZone, or else at the offset that you typed.
    """
    from rota.cli.handlers import selection, waiting
    from rota.client import AsyncClient
    from rota.client.times import date_of

    values, timeout_seconds = read_assignments(parameters), selection.parse_timeout(timeout)
    flow, instant = selection.plain_name(flow, "JobFlow"), selection.parse_time(scheduled_time)
    async with AsyncClient.connect(target) as rota:
        day = (
            date_of(scheduled_time, instant, await rota.zone_of_flow(flow))
            if scheduled_time and instant
            else None
        )
        name = await rota.start_cycle(
            flow,
            values,
            name=name,
            cycle=cycle,
            start_at=[task.strip() for tasks in start_at or () for task in tasks.split(",")],
            scheduled_time=instant,
            scheduled_date=day,
            ttl=ttl,
            idempotency_key=idempotency_key,
            priority=priority,
        )
        await waiting.report_submitted(rota, "JobFlow", name, output, wait=wait, timeout=timeout_seconds)


@flow.command()
@cluster_command
async def show(
    target: Target,
    cycle: Annotated[
        str, name_argument("CYCLE", "JobFlowRun", "JobFlow", help="A cycle, or a flow for its latest cycle.")
    ],
    revisions: Annotated[bool, flag("--revisions", help="Also show each task's earlier revisions.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Show a cycle's tasks and actions."""
    from rota.cli.handlers import cycles
    from rota.client import AsyncClient

    async with AsyncClient.connect(target) as rota:
        cycles.show(await cycles.resolve_cycle(rota, cycle), output, revisions=revisions)


@flow.command()
@cluster_command
async def rerun(
    target: Target,
    cycle: CycleArgument,
    task: TaskArgument,
    downstream: Annotated[bool, flag("--downstream", help="Also rerun all tasks after it.")] = False,
    item: ItemOption = None,
    all_items: Annotated[
        bool,
        flag(
            "--all-items", help="With forEach: read the list again and run every item, not only the failed."
        ),
    ] = False,
    latest_definition: LatestDefinition = False,
    reason: ReasonOption = "",
    wait: Wait = False,
) -> None:
    """Run a finished task again. For a sub-flow that failed, repair what failed in it."""
    from rota.cli.handlers import cycles

    await cycles.apply_action(
        target,
        cycle,
        task,
        "Rerun",
        wait=wait,
        reason=reason,
        downstream=downstream,
        item=item,
        all_items=all_items,
        latest_definition=latest_definition,
    )


@flow.command()
@cluster_command
async def resume(
    target: Target, cycle: CycleArgument, task: TaskArgument, reason: ReasonOption = "", wait: Wait = False
) -> None:
    """Start a resumable task from its last checkpoint."""
    from rota.cli.handlers import cycles

    await cycles.apply_action(target, cycle, task, "Resume", wait=wait, reason=reason)


@flow.command()
@cluster_command
async def skip(
    target: Target,
    cycle: CycleArgument,
    task: TaskArgument,
    outputs: Annotated[
        list[str] | None,
        option(
            "--set",
            metavar="NAME=VALUE",
            help="An output to pass on instead. The value is read as JSON, unless that would change it, as"
            " with 007 or 1.10, or the output is a declared String.",
        ),
    ] = None,
    item: ItemOption = None,
    reason: ReasonOption = "",
    wait: Wait = False,
) -> None:
    """Mark a task as Warning, so that the tasks after it can start."""
    from rota.cli.handlers import cycles
    from rota.model.outputs import read_typed

    values = {name: read_typed(text) for name, text in read_assignments(outputs).items()}
    await cycles.apply_action(
        target, cycle, task, "Skip", wait=wait, reason=reason, outputs=values, item=item
    )


@flow.command()
@cluster_command
async def release(
    target: Target, cycle: CycleArgument, task: TaskArgument, reason: ReasonOption = "", wait: Wait = False
) -> None:
    """Let a manual task start."""
    from rota.cli.handlers import cycles

    await cycles.apply_action(target, cycle, task, "Release", wait=wait, reason=reason)


@flow.command()
@cluster_command
async def approve(
    target: Target,
    cycle: CycleArgument,
    task: TaskArgument,
    revision: RevisionOption = None,
    reason: ReasonOption = "",
    wait: Wait = False,
) -> None:
    """Let a task that awaits an approval start."""
    from rota.cli.handlers import cycles

    await cycles.apply_action(target, cycle, task, "Approve", wait=wait, reason=reason, revision=revision)


@flow.command()
@cluster_command
async def reject(
    target: Target,
    cycle: CycleArgument,
    task: TaskArgument,
    revision: RevisionOption = None,
    reason: ReasonOption = "",
    wait: Wait = False,
) -> None:
    """Fail a task that awaits an approval."""
    from rota.cli.handlers import cycles

    await cycles.apply_action(target, cycle, task, "Reject", wait=wait, reason=reason, revision=revision)


@flow.command()
@cluster_command
async def stop(
    target: Target,
    cycle: CycleArgument,
    task: Annotated[
        OptionalText,
        typer.Argument(
            metavar="[TASK]", help="The task to stop. Default: the whole cycle.", show_default=False
        ),
    ] = None,
    force: Force = False,
    reason: ReasonOption = "",
    wait: Wait = False,
) -> None:
    """Stop a task, or a whole cycle."""
    from rota.cli.handlers import cycles

    if task is not None or reason:
        await cycles.apply_action(target, cycle, task, "Stop", wait=wait, reason=reason, force=force)
    else:
        await cycles.stop(target, cycle, force=force, wait=wait)


@flow.command()
@cluster_command
async def doc(
    target: Target,
    flow: Annotated[
        OptionalText,
        name_argument("[FLOW]", "JobFlow", help="With -f, the default is every flow in the files."),
    ] = None,
    files: Files = None,
) -> None:
    """Print a flow and its sub-flows as Markdown, with Mermaid graphs."""
    from rota.cli.handlers import cycles

    if not (flow or files):
        fail("give a JobFlow's name, or -f FILE", EXIT_USAGE)
    await cycles.print_documentation(target, flow, files)
