"""The `rota attach-history` command, which an administrator runs in one of the operator's pods."""

from typing import Annotated

import typer

from rota.cli.common import OptionalText, fail, flag, option, target_from_options


def attach_history(
    invocation: typer.Context,
    name: Annotated[
        str,
        typer.Argument(metavar="NAMESPACE", help="The namespace that gets the history.", show_default=False),
    ],
    uid: Annotated[
        OptionalText, option("--uid", metavar="UID", help="The earlier namespace, if there were several.")
    ] = None,
    dry_run: Annotated[bool, flag("--dry-run", help="Only say what would be attached.")] = False,
) -> None:
    """Give a namespace the history of a deleted one of its name. Run it in the operator's pod."""
    import asyncio

    from rota.app import attach_history as attaching
    from rota.app.settings import read_settings
    from rota.kube.connection import Access

    target = target_from_options(invocation)
    access = Access(target.kubeconfig, target.context)
    try:
        former = asyncio.run(
            attaching.attach_history(read_settings({}), access, name, former_uid=uid, dry_run=dry_run)
        )
    except attaching.FAILURES as error:
        fail(str(error))
    typer.echo(
        f"{'Would attach' if dry_run else 'Attached'} to {name} the history of {attaching.describe(former)}"
    )
