"""The commands that only read: `rota status`, `history`, `skips`, `queue` and `why`."""

from enum import StrEnum
from typing import Annotated

from rota.cli.common import (
    AllNamespaces,
    Format,
    Limit,
    OptionalText,
    Output,
    Selector,
    Target,
    cluster_command,
    namespace_filter,
    option,
)
from rota.cli.completion import name_argument

SubjectArgument = Annotated[
    OptionalText,
    name_argument("[NAME]", "Job", "JobFlow", help="A Job, flow or schedule. Default: all Jobs and flows."),
]
Since = Annotated[
    OptionalText,
    option(
        metavar="TIME",
        help="Due since then, as in 2h or 2027-01-04. In history, also the runs that finished since then.",
    ),
]
Until = Annotated[OptionalText, option(metavar="TIME", help="Through this time.")]
GroupOption = Annotated[
    OptionalText,
    option("--group", "-g", metavar="TEXT", help="Only this queue group of the Job that you name."),
]

_ALL_KINDS = ("Job", "JobFlow", "JobSchedule", "JobRun", "JobFlowRun")


class StateFilter(StrEnum):
    FAILING = "failing"
    RUNNING = "running"
    QUEUED = "queued"
    PAUSED = "paused"
    INVALID = "invalid"


@cluster_command
async def status(
    target: Target,
    name: Annotated[
        OptionalText,
        name_argument("[NAME]", *_ALL_KINDS, help="A Job, flow, run or cycle. Default: all Jobs."),
    ] = None,
    state: Annotated[
        StateFilter | None,
        option(
            metavar="STATE",
            help="Only failing, running, queued, paused or invalid ones. A Job is invalid if it or one of its"
            " schedules is not ready. A flow is failing while any of its cycles waits for a repair.",
        ),
    ] = None,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Show the state of all Jobs, or one Job or run in detail.

    The column RECENT has the last ten runs, oldest first: + succeeded, ! warning, x failed, s stopped or
    skipped, > in progress. For one run, it shows the last 40 attempts and messages, and -o yaml has them all.
    """
    from rota.cli.handlers import details, listing, selection
    from rota.client import AsyncClient

    selection.reject_name_with_selector(name, selector, all_namespaces)
    async with AsyncClient.connect(target) as rota, details.warning_of_outage(rota):
        if name:
            await details.show(rota, name, output)
        else:
            await listing.print_jobs(
                rota, state and state.value, selector, namespace_filter(all_namespaces), output
            )


@cluster_command
async def history(
    target: Target,
    name: SubjectArgument = None,
    phases: Annotated[
        list[str] | None, option("--phase", metavar="PHASE", help="Only these phases, as in Failed,Warning.")
    ] = None,
    since: Since = None,
    until: Until = None,
    group: GroupOption = None,
    limit: Limit = 20,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """List runs and cycles, newest first.

    The order is that of their scheduled times. -o wide says who started and who stopped each. A run whose
    name a later run has taken is shown as NAME@ID, which other commands accept.
    """
    from rota.cli.handlers import listing, selection
    from rota.client import AsyncClient

    selection.reject_name_with_selector(name, selector, all_namespaces)
    filters = {"phases": phases or (), "group": group, **selection.parse_time_range(since, until)}
    async with AsyncClient.connect(target) as rota:
        sources = await selection.history_sources(rota, name, selector, namespace_filter(all_namespaces))
        await listing.print_history(rota, sources, filters, limit, output, all_namespaces=all_namespaces)


@cluster_command
async def skips(
    target: Target,
    name: SubjectArgument = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 20,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """List due times that did not run, with their reasons."""
    from rota.cli.handlers import listing, selection
    from rota.client import AsyncClient

    selection.reject_name_with_selector(name, selector, all_namespaces)
    filters = selection.parse_time_range(since, until)
    async with AsyncClient.connect(target) as rota:
        sources = await selection.history_sources(rota, name, selector, namespace_filter(all_namespaces))
        await listing.print_skips(rota, sources, filters, limit, output, all_namespaces=all_namespaces)


@cluster_command
async def queue(
    target: Target,
    name: Annotated[
        OptionalText,
        name_argument("[NAME]", "Job", "JobFlow", help="A Job or flow. Default: all with waiting runs."),
    ] = None,
    group: GroupOption = None,
    limit: Limit = 20,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Show which runs are waiting, and for what.

    It lists them by group, each with its priority and the number of runs ahead of it, and shows how full the
    pools are.
    """
    from rota.cli.handlers import listing, selection
    from rota.client import AsyncClient

    selection.reject_name_with_selector(name, selector, all_namespaces)
    async with AsyncClient.connect(target) as rota:
        if name:
            await listing.print_queue(rota, await selection.history_source(rota, name), group, limit, output)
        else:
            await listing.print_queues(rota, group, selector, namespace_filter(all_namespaces), output)


@cluster_command
async def why(
    target: Target,
    name: Annotated[
        str,
        name_argument(
            "NAME", *_ALL_KINDS, help="A Job, flow, schedule, run, cycle, pool or worker; or KIND/NAME."
        ),
    ],
    at: Annotated[
        OptionalText,
        option(
            metavar="TIME",
            help="Say what happened at this time or on this day, in the schedule's zone, as in 02:30.",
        ),
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Explain why a Job or run is waiting, did not run, or failed.

    It suggests the commands to try next. If Rota is not acting, it says that first. If it cannot reach
    history, it answers from the objects' statuses, and says so.
    """
    from rota.cli.handlers import details, selection
    from rota.client import AsyncClient

    kind, name = selection.split_reference(name)
    async with AsyncClient.connect(target) as rota:
        details.show_explanation(await rota.why(name, kind=kind, at=at), output, context=target.context)
