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
    OptionalText, option(metavar="TIME", help="Due or finished since then, as in 2h or 2027-01-04.")
]
Until = Annotated[OptionalText, option(metavar="TIME", help="Through this time.")]
GroupOption = Annotated[OptionalText, option("--group", "-g", metavar="TEXT", help="Only this queue group.")]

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
        option(metavar="STATE", help="Only failing, running, queued, paused or invalid ones."),
    ] = None,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Show the state of all Jobs, or one Job or run in detail."""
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
        list[str] | None, option("--phase", metavar="PHASE", help="Only these, as in Failed,Warning.")
    ] = None,
    since: Since = None,
    until: Until = None,
    group: GroupOption = None,
    limit: Limit = 20,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """List runs and cycles, newest first."""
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
    """Show which runs are waiting, and for what."""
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
        name_argument("NAME", *_ALL_KINDS, help="A Job, flow, schedule, run, cycle or pool; or KIND/NAME."),
    ],
    at: Annotated[
        OptionalText, option(metavar="TIME", help="A time or a day, in the schedule's zone: 02:30.")
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Explain why a Job or run is waiting, did not run, or failed."""
    from rota.cli.handlers import details, selection
    from rota.client import AsyncClient

    kind, name = selection.split_reference(name)
    async with AsyncClient.connect(target) as rota:
        details.show_explanation(await rota.why(name, kind=kind, at=at), output, context=target.context)
