"""The `rota cutover` and `rota rollback` commands."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from rota.cli.common import (
    EXIT_USAGE,
    AllNamespaces,
    Allow,
    OptionalText,
    Selector,
    Target,
    Timeout,
    cluster_command,
    fail,
    flag,
    option,
)

CronJobNames = Annotated[
    list[str] | None, typer.Argument(metavar="[CRONJOB]...", help="CronJobs by name.", show_default=False)
]
All = Annotated[bool, flag("--all", help="Every CronJob in the namespace.")]
DryRun = Annotated[bool, flag("--dry-run", help="Only check, and show what would be done.")]
IgnoreGit = Annotated[bool, flag("--ignore-git", help="Go on although Argo CD, Flux or Helm can undo it.")]


@cluster_command
async def cutover(
    target: Target,
    names: CronJobNames = None,
    selector: Selector = "",
    everything: All = False,
    all_namespaces: AllNamespaces = False,
    dry_run: DryRun = False,
    allow: Allow = None,
    replace: Annotated[bool, flag("--replace", help="Overwrite a Job or JobSchedule that differs.")] = False,
    keep: Annotated[bool, flag("--keep", help="Run a Job or JobSchedule that differs as it is.")] = False,
    ignore_git: IgnoreGit = False,
) -> None:
    """Move CronJobs to Rota, without losing or doubling a run."""
    from rota.cli.handlers.moving import Choice, move_all
    from rota.cutover.cutover import Cutover
    from rota.cutover.move import Existing, Options

    if replace and keep:
        fail("give either --replace or --keep", EXIT_USAGE)
    existing = Existing.REPLACE if replace else Existing.KEEP if keep else Existing.REFUSE
    options = Options(dry_run=dry_run, ignore_git=ignore_git, allow=allow or (), existing=existing)
    await move_all(target, Cutover, Choice(names or [], selector, everything, all_namespaces), options)


@cluster_command
async def rollback(
    target: Target,
    names: CronJobNames = None,
    selector: Selector = "",
    everything: All = False,
    all_namespaces: AllNamespaces = False,
    dry_run: DryRun = False,
    timeout: Timeout = None,
    ignore_git: IgnoreGit = False,
    last_due_time: Annotated[
        OptionalText,
        option(
            metavar="TIME", help="The last due time that Rota ran, for one CronJob whose JobSchedule is gone."
        ),
    ] = None,
) -> None:
    """Move from Rota back to the CronJobs, without losing or doubling a run."""
    from rota.cli.handlers.moving import Choice, move_all
    from rota.cli.handlers.selection import parse_timeout
    from rota.client.times import read_time
    from rota.cutover.move import Options
    from rota.cutover.rollback import Rollback

    choice = Choice(names or [], selector, everything, all_namespaces)
    last = read_time(last_due_time, None, datetime.now(UTC)).first if last_due_time else None
    options = Options(dry_run=dry_run, ignore_git=ignore_git, last_due_time=last)
    await move_all(target, Rollback, choice, options, parse_timeout(timeout))
