"""The commands that control runs: `rota run`, `stop`, `prioritize`, `logs`, `pause`, `resume` and `backfill`."""

from typing import Annotated

import typer

from rota.cli.common import (
    EXIT_USAGE,
    AllNamespaces,
    Format,
    OptionalText,
    Output,
    ParameterAssignments,
    Selector,
    Target,
    Timeout,
    Wait,
    cluster_command,
    fail,
    flag,
    namespace_filter,
    option,
    read_assignments,
)
from rota.cli.completion import name_argument

LatestDefinition = Annotated[
    bool,
    flag("--latest-definition", help="Go on with the flow as it is now, not as it was at the cycle's start."),
]
RunName = Annotated[
    OptionalText,
    option(
        metavar="NAME",
        help="The run's name. Repeating the command with the same name and parameters starts no second run.",
    ),
]
ScheduledTime = Annotated[
    OptionalText, option(metavar="TIME", help="The time that it stands for. Default: now.")
]
Ttl = Annotated[
    OptionalText,
    option(
        metavar="DURATION",
        help="Delete its object this long after it ends. Default: keep it until you delete it.",
    ),
]
IdempotencyKey = Annotated[
    OptionalText,
    option(metavar="TEXT", help="Start nothing if a run in history has this key, and show that run."),
]
Priority = Annotated[int | None, option(metavar="N", help="A higher one starts first within the namespace.")]
Force = Annotated[
    bool,
    flag(
        "--force",
        help="Do not wait for a safe point or a grace period. A grace period that has begun is not cut"
        " short.",
    ),
]
PauseTargets = Annotated[
    list[str] | None,
    name_argument(
        "[NAME]...",
        "Job",
        "JobFlow",
        "JobSchedule",
        help="A Job, flow or schedule, tried in that order; or KIND/NAME.",
    ),
]


@cluster_command
async def run(
    target: Target,
    job: Annotated[str, name_argument("JOB", "Job", help="The Job to run.")],
    parameters: ParameterAssignments = None,
    group: Annotated[OptionalText, option("--group", "-g", metavar="TEXT", help="Its queue group.")] = None,
    wait: Wait = False,
    follow: Annotated[
        bool,
        flag(
            "--follow",
            "-f",
            help="Wait, and print the log of each attempt of one shard. Standard output then holds only the"
            " log.",
        ),
    ] = False,
    timeout: Timeout = None,
    name: RunName = None,
    scheduled_time: ScheduledTime = None,
    not_before: Annotated[OptionalText, option(metavar="TIME", help="Do not start before this time.")] = None,
    service_account: Annotated[
        OptionalText, option(metavar="NAME", help="A service account that the Job allows.")
    ] = None,
    ttl: Ttl = None,
    idempotency_key: IdempotencyKey = None,
    priority: Priority = None,
    output: Output = Format.TABLE,
) -> None:
    """Run a Job now, within its limits.

    It checks the parameters, and creates a JobRun with your username as requestedBy. With --wait, it says
    what the run is waiting for, and at the end prints the outputs as NAME=VALUE. If the Job is missing or
    invalid, the wait ends with the cause, and the run stays in the queue.
    """
    from rota.cli.handlers import selection, waiting
    from rota.client import AsyncClient

    values, timeout_seconds = read_assignments(parameters), selection.parse_timeout(timeout)
    async with AsyncClient.connect(target) as rota:
        name = await rota.submit(
            selection.plain_name(job, "Job"),
            values,
            name=name,
            group=group,
            scheduled_time=selection.parse_time(scheduled_time),
            not_before=selection.parse_time(not_before, ahead=True),
            service_account=service_account,
            ttl=ttl,
            idempotency_key=idempotency_key,
            priority=priority,
        )
        await waiting.report_submitted(
            rota, "Job", name, output, wait=wait, follow=follow, timeout=timeout_seconds
        )


@cluster_command
async def stop(
    target: Target,
    runs: Annotated[
        list[str] | None,
        name_argument("[RUN]...", "JobRun", help="A run, cycle/NAME, or job/NAME for all of its runs."),
    ] = None,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    force: Force = False,
    if_queued: Annotated[
        bool,
        flag(
            "--if-queued",
            help="Leave alone a run that has started. Exit with 1 if it waits to retry, because that retry"
            " will still run.",
        ),
    ] = False,
    wait: Annotated[bool, flag("--wait", "-w", help="Wait until they have ended.")] = False,
    timeout: Timeout = None,
) -> None:
    """Stop runs, as their Job's stopPolicy says.

    --selector matches the runs' own labels. A worker's runs that have no JobRun have no labels, and can be
    stopped only while Rota is up.
    """
    from rota.cli.handlers import control, selection
    from rota.client import AsyncClient

    selection.require_name_or_selector(runs, selector, all_namespaces)
    if force and if_queued:
        fail("give --force or --if-queued, not both", EXIT_USAGE)
    timeout_seconds = selection.parse_timeout(timeout)
    async with AsyncClient.connect(target) as rota:
        refs = await control.runs_to_stop(rota, runs or [], selector, namespace_filter(all_namespaces))
        how = control.stop_level(force=force, if_queued=if_queued)
        await control.stop(rota, refs, how, wait=wait, timeout=timeout_seconds)


@cluster_command
async def prioritize(
    target: Target,
    run: Annotated[str, name_argument("RUN", "JobRun", "JobFlowRun", help="A run or a cycle.")],
    priority: Annotated[int, typer.Argument(metavar="N", help="The new priority. It may be negative.")],
) -> None:
    """Change the priority of a waiting run, or of a cycle and its tasks.

    You need patch on the run's object, or on jobruns if it has none.
    """
    from rota.cli.handlers import control
    from rota.client import AsyncClient

    async with AsyncClient.connect(target) as rota:
        await control.prioritize(rota, run, priority)


@cluster_command
async def logs(
    target: Target,
    run: Annotated[
        OptionalText,
        name_argument(
            "[RUN]",
            "JobRun",
            "Job",
            help="A run, a Job for its latest run, or a cycle. With --grep, a Job or a flow means all its runs.",
        ),
    ] = None,
    task: Annotated[
        OptionalText,
        typer.Argument(
            metavar="[TASK]", help="A task of that cycle, as in load or ingest/load.", show_default=False
        ),
    ] = None,
    item: Annotated[
        int | None,
        option(metavar="INDEX", min=0, help="With forEach: this item. Default: the first that failed."),
    ] = None,
    follow: Annotated[
        bool, flag("--follow", "-f", help="Wait for the attempt to start, and keep printing until it ends.")
    ] = False,
    attempt: Annotated[
        int | None, option(metavar="N", min=1, help="The attempt, from 1. Default: the latest.")
    ] = None,
    shard: Annotated[
        int | None, option(metavar="N", min=0, help="The shard, from 0. Default: the one that did worst.")
    ] = None,
    container: Annotated[
        OptionalText,
        option(
            "--container",
            "-c",
            metavar="NAME",
            help="Only this container. Default: all, with one that failed first.",
        ),
    ] = None,
    tail: Annotated[int, option(metavar="N", min=-1, help="Only this many lines from the end.")] = -1,
    grep: Annotated[
        OptionalText,
        option(
            metavar="PATTERN",
            help="Print the lines of all runs that match this RE2 expression, newest run first.",
        ),
    ] = None,
    ignore_case: Annotated[
        bool, flag("--ignore-case", "-i", help="With --grep: match in any letter case.")
    ] = False,
    since: Annotated[
        OptionalText,
        option(metavar="TIME", help="With --grep: only the runs that ended since then. Default: 24h."),
    ] = None,
    all_namespaces: AllNamespaces = False,
) -> None:
    """Print the log of a run or of a cycle's task, or search the logs of many runs.

    The names of several containers go to standard error, as does a note if a stored log was cut or may be
    incomplete. Bytes that are not valid UTF-8 are replaced.
    """
    from rota.cli.handlers import cycles, reporting, selection, waiting
    from rota.client import AsyncClient

    if grep is not None:
        if task or follow or container or tail >= 0 or (item, attempt, shard) != (None, None, None):
            fail("--grep searches whole runs, so it takes only a name, --since, -i and -A", EXIT_USAGE)
        selection.reject_name_with_selector(run, "", all_namespaces)
        async with AsyncClient.connect(target) as rota:
            only = await reporting.runs_meant_by(rota, run)
            is_one_run = "run" in only or "cycle" in only
            start = selection.parse_time(since or (None if is_one_run else "24h"))
            pattern = f"(?i){grep}" if ignore_case else grep
            await reporting.print_matches(rota, pattern, only, start, namespace_filter(all_namespaces))
        return
    if since or ignore_case or all_namespaces:
        fail("--since, -i and -A go only with --grep", EXIT_USAGE)
    if run is None:
        fail("give the name of a run, or search all logs with --grep", EXIT_USAGE)
    async with AsyncClient.connect(target) as rota:
        if task is None and item is not None:
            fail("--item goes with a cycle and a task", EXIT_USAGE)
        name = await (
            cycles.resolve_task_run(rota, run, task, item) if task else waiting.resolve_run(rota, run)
        )
        lines = None if tail < 0 else tail
        await waiting.print_log(
            rota.logs(name, attempt=attempt, shard=shard, container=container, follow=follow, tail=lines)
        )


@cluster_command
async def pause(
    target: Target,
    names: PauseTargets = None,
    duration: Annotated[
        OptionalText, option("--for", metavar="DURATION", help="For how long, as in 2h.")
    ] = None,
    until: Annotated[OptionalText, option(metavar="TIME", help="Until when.")] = None,
    reason: Annotated[str, option(metavar="TEXT", help="Why. It is shown with the pause.")] = "",
    everything: Annotated[
        bool,
        flag("--all", help="Begin a maintenance window for all Jobs and flows. It shortens no other pause."),
    ] = False,
    drain: Annotated[bool, flag("--drain", help="With --all: wait until no attempt is in progress.")] = False,
    catch_up: Annotated[
        bool,
        flag(
            "--catch-up", help="With --all: each schedule that misses a tick runs once when the pause ends."
        ),
    ] = False,
    timeout: Timeout = None,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
) -> None:
    """Pause Jobs, flows or schedules for a time, without touching their spec."""
    from rota.cli.handlers import control, maintenance, selection
    from rota.client import AsyncClient

    selection.require_names_or_all(names, selector, all_namespaces, everything=everything)
    if (drain or catch_up) and not everything:
        fail("--drain and --catch-up go only with --all, which -l can narrow", EXIT_USAGE)
    if timeout and not drain:
        fail("--timeout goes only with --drain", EXIT_USAGE)
    end = control.end_of_pause(duration, until)
    async with AsyncClient.connect(target) as rota:
        if everything:
            await maintenance.begin(
                rota,
                end,
                reason=reason,
                catch_up=catch_up,
                drain=drain,
                timeout=selection.parse_timeout(timeout),
                selector=selector,
                namespace=namespace_filter(all_namespaces),
            )
            return
        await control.pause(
            rota,
            await control.pause_targets(rota, names, selector, namespace_filter(all_namespaces)),
            end,
            reason,
        )


@cluster_command
async def resume(
    target: Target,
    names: PauseTargets = None,
    everything: Annotated[
        bool, flag("--all", help="End the maintenance window that `pause --all` began, and no other pause.")
    ] = False,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
) -> None:
    """End a pause early.

    It tells you if a suspension or another pause still keeps runs from starting.
    """
    from rota.cli.handlers import control, maintenance, selection
    from rota.client import AsyncClient

    selection.require_names_or_all(names, selector, all_namespaces, everything=everything)
    async with AsyncClient.connect(target) as rota:
        if everything:
            await maintenance.end(rota, selector, namespace_filter(all_namespaces))
            return
        await control.resume(
            rota, await control.pause_targets(rota, names, selector, namespace_filter(all_namespaces))
        )


@cluster_command
async def backfill(
    target: Target,
    schedule: Annotated[
        str, name_argument("SCHEDULE", "JobSchedule", help="A schedule, or a Job or flow that has one.")
    ],
    first: Annotated[str, option("--from", metavar="TIME", help="The first time, in the schedule's zone.")],
    last: Annotated[str, option("--to", metavar="TIME", help="The last one. A date includes its whole day.")],
    dry_run: Annotated[bool, flag("--dry-run", help="Only show what would be created.")] = False,
    missing: Annotated[
        bool,
        flag(
            "--missing/--again",
            help="--missing, the default, leaves out the times whose run succeeded or has not finished, and"
            " refuses times that history no longer has. A run counts if it is the schedule's own, or was"
            " started by hand with the same parameters. --again also runs the times that succeeded.",
        ),
    ] = True,
    parameters: ParameterAssignments = None,
    group: Annotated[
        str,
        option(
            "--group",
            "-g",
            metavar="TEXT",
            help="The queue group. Default: backfill, which takes turns with the schedule's ticks.",
        ),
    ] = "backfill",
    task: Annotated[
        OptionalText, option("--task", metavar="TASK", help="Rerun only this task of a flow's past cycles.")
    ] = None,
    downstream: Annotated[bool, flag("--downstream", help="With --task: also all tasks after it.")] = False,
    latest_definition: LatestDefinition = False,
    parallel: Annotated[
        int | None, option(metavar="N", min=1, help="With --task: at most this many cycles at once.")
    ] = None,
    wait: Wait = False,
    output: Output = Format.TABLE,
) -> None:
    """Run a schedule's past due times that have not succeeded, or rerun one task of past cycles.

    The range includes both ends, and runs oldest first. Each run gets the schedule's parameters, which -p
    overrides, and the scheduled time and date of its tick. Future times and times that a calendar skips are
    left out. A range that does not fit in the queue is refused.

    Each run is named after its time, as in nightly-backfill-20270104-013000. A further run for that time ends
    in -2, -3 and so on. With --wait, the command fails if one of the runs does.
    """
    from rota.cli.handlers import control, selection, task_backfills
    from rota.client import AsyncClient

    values = read_assignments(parameters)
    if task is None and (downstream or latest_definition or parallel):
        fail("--downstream, --latest-definition and --parallel go only with --task", EXIT_USAGE)
    if task is not None and values:
        fail("--task uses the values that the cycles have stored, so it takes no parameters", EXIT_USAGE)
    async with AsyncClient.connect(target) as rota:
        if task is not None:
            await task_backfills.backfill_task(
                rota,
                schedule,
                output,
                task=task,
                first=first,
                last=last,
                downstream=downstream,
                latest_definition=latest_definition,
                parallel=parallel,
                wait=wait,
                dry_run=dry_run,
            )
            return
        name = await selection.single_schedule_name(rota, schedule)
        runs = rota.backfill(name, first, last, values, group=group, missing=missing, dry_run=dry_run)
        reported = await control.report_backfill(runs, output, dry_run=dry_run, missing=missing)
        if wait and not dry_run:
            ended = [await rota.wait(run.name, kind=run.kind) for run in reported if run.outcome != "ran"]
            if failed := [f"{run.name} is {run.phase}" for run in ended if not run.phase.successful]:
                fail("; ".join(failed))
