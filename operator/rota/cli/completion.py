"""Shell completion for commands, options and the names of objects in the cluster."""

import os
import shlex
import sys
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

import typer

from rota.cli.common import Target, target_from_options

_COMPLETION_VARIABLE = "_ROTA_COMPLETE"
_LOOKUP_TIMEOUT_SECONDS = 3


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"
    POWERSHELL = "powershell"


def completion(
    invocation: typer.Context,
    shell: Annotated[Shell, typer.Argument(metavar="SHELL", help="bash, zsh, fish or powershell.")],
) -> None:
    """Print a shell's completion script. Load it with: source <(rota completion bash)"""
    os.environ[_COMPLETION_VARIABLE] = f"source_{shell}"
    invocation.find_root().command.main([], prog_name="rota")


def complete_for_kubectl(app: typer.Typer) -> None:
    """Completes for kubectl, which passes the words typed so far and reads one candidate per line."""
    words = ["rota", *(sys.argv[1:] or [""])]
    os.environ.update(
        {
            _COMPLETION_VARIABLE: "complete_bash",
            "COMP_WORDS": shlex.join(words),
            "COMP_CWORD": str(len(words) - 1),
        }
    )
    with suppress(SystemExit):
        app([], prog_name="rota")
    typer.echo(":0")


def name_argument(metavar: str, *kinds: str, help: str) -> Any:
    """Declares an argument that completes to the names of objects of these kinds."""

    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        import asyncio

        # An error message in the middle of a shell prompt would only get in the way.
        with suppress(Exception):
            names = asyncio.run(_list_names(target_from_options(ctx), kinds))
            return sorted(name for name in names if name.startswith(incomplete))
        return []

    return typer.Argument(metavar=metavar, help=help, show_default=False, autocompletion=complete)


async def _list_names(target: Target, kinds: tuple[str, ...]) -> set[str]:
    import asyncio

    from rota.client import AsyncClient, RotaError

    names: set[str] = set()
    async with asyncio.timeout(_LOOKUP_TIMEOUT_SECONDS), AsyncClient.connect(target) as rota:
        for kind in kinds:
            with suppress(RotaError):
                names.update(await rota.names(kind))
    return names
