"""The commands for the morning after: `rota report`, `audit` and `rerun`."""

from typing import Annotated

from rota.cli.common import (
    EXIT_USAGE,
    AllNamespaces,
    Format,
    Limit,
    OptionalText,
    Output,
    Selector,
    Target,
    cluster_command,
    fail,
    flag,
    namespace_filter,
    option,
)
from rota.cli.completion import name_argument


@cluster_command
async def report(
    target: Target,
    since: Annotated[
        str, option(metavar="TIME", help="Since when, as in 3d or 22:00.", show_default=True)
    ] = "12h",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Show what needs you, with the next command for each row.

    Failures are grouped by their causes. It also lists cycles that wait for a repair or an approval, stuck and skipped
    work, deadlines at risk, and Jobs that have become clearly slower than in the week before.
    """
    from rota.cli.handlers import details, reporting, selection
    from rota.client import AsyncClient

    start = selection.parse_time(since)
    async with AsyncClient.connect(target) as rota, details.warning_of_outage(rota):
        found = await rota.report(since=start, namespace=namespace_filter(all_namespaces))
        reporting.print_report(found, output, all_namespaces=all_namespaces, context=target.context)


@cluster_command
async def audit(
    target: Target,
    name: Annotated[
        OptionalText,
        name_argument(
            "[NAME]", "Job", "JobFlow", help="A Job or flow, with its schedules and runs. Default: all."
        ),
    ] = None,
    since: Annotated[str, option(metavar="TIME", help="Since when, as in 7d.", show_default=True)] = "24h",
    until: Annotated[OptionalText, option(metavar="TIME", help="Through this time.")] = None,
    actions: Annotated[
        list[str] | None,
        option(
            "--action",
            metavar="ACTION",
            help="Only these: Start, Stop, Pause, Resume, Prioritize, Repair, Approve, Reject, Create, Edit or Delete.",
        ),
    ] = None,
    by: Annotated[OptionalText, option(metavar="USER", help="Only what was done in this name.")] = None,
    limit: Limit = 100,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """List who started, stopped, paused, repaired, approved or edited what.

    A name is marked as verified only if the admission policy has checked it.
    """
    from functools import partial

    from rota.cli.handlers import reporting, selection
    from rota.client import AsyncClient

    selection.reject_name_with_selector(name, "", all_namespaces)
    span = selection.parse_time_range(since, until)
    async with AsyncClient.connect(target) as rota:
        source = await selection.history_source(rota, name) if name else None
        read = partial(
            rota.audit,
            source.name if source else None,
            kind=source.kind if source else None,
            actions=actions or (),
            user=by,
            since=span["since"],
            until=span["until"],
            namespace=namespace_filter(all_namespaces),
        )
        await reporting.print_audit(read, limit, output, all_namespaces=all_namespaces)


@cluster_command
async def rerun(
    target: Target,
    runs: Annotated[
        list[str] | None, name_argument("[RUN]...", "JobRun", "JobFlowRun", help="A finished run or cycle.")
    ] = None,
    failed: Annotated[bool, flag("--failed", help="Select the runs and cycles that have failed.")] = False,
    since: Annotated[
        OptionalText, option(metavar="TIME", help="With --failed: since when. Default: 12h.")
    ] = None,
    cause: Annotated[
        OptionalText,
        option(
            "--cause",
            metavar="CAUSE",
            help="With --failed: only this cause from `rota report`, or a reason such as NodeLost.",
        ),
    ] = None,
    superseded: Annotated[
        bool,
        flag("--superseded", help="With --failed: also the ticks after which their schedule has succeeded."),
    ] = False,
    again: Annotated[bool, flag("--again", help="Also what has failed again after a rerun.")] = False,
    dry_run: Annotated[bool, flag("--dry-run", help="Only list what would run again.")] = False,
    yes: Annotated[bool, flag("--yes", "-y", help="With --failed: do not ask.")] = False,
    wait: Annotated[
        bool, flag("--wait", "-w", help="Wait until they end, and fail unless all succeed.")
    ] = False,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Run runs again with the same values and scheduled time, or rerun what failed in cycles.

    With --failed, it lists the runs and asks first. It leaves out the runs of tasks, checks and notifications.
    Repeating the command starts nothing twice.
    """
    from rota.cli.handlers import rerunning, selection
    from rota.client import AsyncClient

    if bool(runs) == failed:
        fail("give either the names of runs, or --failed", EXIT_USAGE)
    if runs and (since or cause or superseded or selector or all_namespaces):
        fail("--since, --cause, --superseded, -l and -A go only with --failed", EXIT_USAGE)
    start = selection.parse_time(since or "12h")
    async with AsyncClient.connect(target) as rota:
        if failed and start:
            namespace = namespace_filter(all_namespaces)
            jobs = await rerunning.jobs_with_labels(rota, selector, namespace)
            plan = await rota.plan_reruns(
                since=start, cause=cause, jobs=jobs, superseded=superseded, again=again, namespace=namespace
            )
        else:
            plan = await rerunning.plan_for_names(rota, runs or [])
        if dry_run or failed:
            rerunning.print_plan(plan, output, is_answer=dry_run, all_namespaces=all_namespaces)
        if not dry_run:
            rerunning.confirm(plan, needs_answer=failed and not yes)
            await rerunning.carry_out(rota, plan, output, again=again, wait=wait)
