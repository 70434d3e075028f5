"""The `rota console` command."""

from typing import Annotated

import typer

from rota.cli.common import AllNamespaces, Target, cluster_command


@cluster_command
async def console(
    target: Target,
    all_namespaces: AllNamespaces = False,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. Default: 8181, else any free one."),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Serve the web console on this machine until Ctrl-C. It acts with your kubeconfig."""
    import asyncio
    import signal
    from contextlib import nullcontext, suppress

    from rota.client import AsyncClient
    from rota.console import browser
    from rota.console.server import serve_console

    async with (
        AsyncClient.connect(target) as rota,
        serve_console(rota, port, all_namespaces=all_namespaces) as link,
    ):
        shutdown_requested = asyncio.Event()
        # Windows has no signal handlers. There, Ctrl-C cancels this task instead.
        with suppress(NotImplementedError):
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(signal_number, shutdown_requested.set)
        typer.echo(link)
        typer.echo("This link acts as you, so keep it to yourself. Ctrl-C ends the console.", err=True)
        with browser.open_link(link) if browser.has_desktop() and not no_browser else nullcontext():
            await shutdown_requested.wait()
