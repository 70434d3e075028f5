"""The `rota notify` commands."""

from typing import Annotated

import typer

from rota.cli.common import Target, Timeout, cluster_command, flag
from rota.cli.completion import name_argument

notify = typer.Typer(help="Send and test notifications.", no_args_is_help=True)


@notify.command()
@cluster_command
async def test(
    target: Target,
    name: Annotated[str, name_argument("NAME", "Job", "JobFlow", help="A Job or a flow.")],
    timeout: Timeout = None,
) -> None:
    """Send a test notification to all that a Job or a flow notifies, and show what became of it.

    It ignores the events that they ask for, and waits for the run of a notified Job. It exits with 1 if a
    notification did not arrive. You need patch on the object.
    """
    from rota.cli.handlers import notifying

    await notifying.test(target, name, timeout or "2m")


@notify.command()
def send(
    details: Annotated[bool, flag("--details", help="Also send parameters and outputs.")] = False,
) -> None:
    """Send the notification in $NOTIFICATION to the Apprise URLs in $APPRISE_URLS. Run it in a Job's pod."""
    import asyncio

    from rota.cli.handlers import notifying

    asyncio.run(notifying.send(details=details))
