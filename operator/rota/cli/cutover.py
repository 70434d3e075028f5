"""The `rota cutover` and `rota rollback` commands."""

from typing import Annotated

import typer

from rota.cli.common import AllNamespaces, Selector, Target, Timeout, cluster_command, flag

CronJobNames = Annotated[
    list[str] | None, typer.Argument(metavar="[CRONJOB]...", help="CronJobs by name.", show_default=False)
]
All = Annotated[bool, flag("--all", help="Every CronJob in the namespace.")]
DryRun = Annotated[bool, flag("--dry-run", help="Only check, and show what would be done.")]


@cluster_command
async def cutover(
    target: Target,
    names: CronJobNames = None,
    selector: Selector = "",
    everything: All = False,
    all_namespaces: AllNamespaces = False,
    dry_run: DryRun = False,
) -> None:
    """Move CronJobs to Rota, without losing or doubling a run."""
    from rota.cli.handlers.moving import Choice, move_all
    from rota.cutover.cutover import Cutover

    await move_all(
        target, Cutover, Choice(names or [], selector, everything, all_namespaces), dry_run=dry_run
    )


@cluster_command
async def rollback(
    target: Target,
    names: CronJobNames = None,
    selector: Selector = "",
    everything: All = False,
    all_namespaces: AllNamespaces = False,
    dry_run: DryRun = False,
    timeout: Timeout = None,
) -> None:
    """Move from Rota back to the CronJobs, without losing or doubling a run."""
    from rota.cli.handlers.moving import Choice, move_all
    from rota.cli.handlers.selection import parse_timeout
    from rota.cutover.rollback import Rollback

    choice = Choice(names or [], selector, everything, all_namespaces)
    await move_all(target, Rollback, choice, dry_run=dry_run, timeout=parse_timeout(timeout))
