"""The `rota trigger` commands."""

from typing import Annotated

import typer

from rota.cli.common import Format, OptionalText, Target, cluster_command, option
from rota.cli.completion import name_argument

trigger = typer.Typer(help="Set up and try JobTriggers.", no_args_is_help=True)


@trigger.command()
@cluster_command
async def token(
    target: Target,
    name: Annotated[
        OptionalText,
        name_argument("[TRIGGER]", "JobTrigger", help="Make it this trigger's token, in place of the old."),
    ] = None,
) -> None:
    """Make a bearer token, and print it with its digest for http.tokenSha256."""
    from rota.cli.handlers import triggers

    await triggers.make_token(target, name)


@trigger.command()
@cluster_command
async def test(
    target: Target,
    event: Annotated[
        str, option("--filename", "-f", metavar="FILE", help="The event's body, or - for standard input.")
    ],
    name: Annotated[
        OptionalText,
        name_argument("[TRIGGER]", "JobTrigger", help="The trigger. Default: the only one there is."),
    ] = None,
    headers: Annotated[
        list[str] | None, option("--header", "-H", metavar="NAME:VALUE", help="A header. Repeat it for more.")
    ] = None,
    manifests: Annotated[
        list[str] | None,
        option(
            "--manifest",
            metavar="FILE",
            help="Take the trigger and its Job from this file, so that no cluster is needed.",
        ),
    ] = None,
    output: Annotated[Format, option("--output", "-o", metavar="FORMAT", help="yaml or json.")] = Format.YAML,
) -> None:
    """Show the run that an event would start. It starts nothing."""
    from rota.cli.handlers import triggers

    await triggers.try_event(target, name, event, headers or [], manifests or [], output)
