"""What all commands share: kubectl's options, exit codes and error output.

This module is loaded for `--help`, so it must not import anything slow.
"""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any, NoReturn

import typer

from rota.model.target import ALL_NAMESPACES, Target

__all__ = ["Target"]

EXIT_FAILURE, EXIT_USAGE, EXIT_TIMEOUT, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 1, 2, 124, 130, 141

OptionalText = str | None


def option(*names: str, metavar: str, help: str, show_default: bool = False, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=show_default, **settings)


def flag(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help)


class Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    NAME = "name"
    JSON = "json"
    YAML = "yaml"


Output = Annotated[
    Format,
    option(
        "--output",
        "-o",
        metavar="FORMAT",
        help="The format: wide, name, json or yaml. JSON and YAML have the fields of the read API.",
    ),
]
AllNamespaces = Annotated[
    bool, flag("--all-namespaces", "-A", help="In all namespaces. You need the permission in all of them.")
]
Selector = Annotated[
    str, option("--selector", "-l", metavar="LABELS", help="Select by label, as in team=billing.")
]
ParameterAssignments = Annotated[
    list[str] | None,
    option(
        "--parameter",
        "-p",
        metavar="NAME=VALUE",
        help="A parameter, whose value is passed on as you typed it. Repeat it for more.",
    ),
]
Allow = Annotated[
    list[str] | None,
    option(
        "--allow",
        metavar="FIELD",
        help="Accept that this field works differently, in all objects. Give its name, or a longer end of"
        " its path such as workflowSpec.parallelism. Repeat it for more.",
    ),
]
Wait = Annotated[bool, flag("--wait", "-w", help="Wait until it ends, and exit with its result.")]
Timeout = Annotated[
    OptionalText,
    option(metavar="DURATION", help="Stop waiting after this long, with exit code 124. The work continues."),
]
Limit = Annotated[
    int, option(metavar="N", min=0, help="Show at most this many rows, or all with 0.", show_default=True)
]

TARGET_OPTIONS: dict[str, Any] = {
    "namespace": option(
        "--namespace", "-n", metavar="NAME", help="The namespace. Default: that of the context."
    ),
    "context": option(metavar="NAME", help="The kubeconfig context to use."),
    "kubeconfig": option(
        metavar="FILE", help="The kubeconfig. Default: the files in KUBECONFIG, else ~/.kube/config."
    ),
    "server": option(
        metavar="URL",
        help="Rota's own address, instead of the service proxy. It is verified with the authority in the"
        " file ROTA_CA_FILE. [ROTA_SERVER]",
    ),
    "rota_namespace": option(metavar="NAME", help="Where Rota is installed. [ROTA_NAMESPACE]"),
    "rota_service": option(metavar="NAME", help="Rota's Service. [ROTA_SERVICE]"),
}


def target_from_options(invocation: typer.Context) -> Target:
    """Collects the cluster options. As with kubectl, they may come before or after the command's name."""
    before, after = invocation.find_root().params, invocation.params
    return Target(**{field.name: after.get(field.name) or before.get(field.name) for field in fields(Target)})


def cluster_command(command: Callable[..., Any]) -> Callable[..., None]:
    """Adds the cluster options to a command, and passes them as a Target in its first argument.

    The command may be `async`.
    """

    @wraps(command)
    def invoked(invocation: typer.Context, **arguments: Any) -> None:
        command_arguments = {name: value for name, value in arguments.items() if name not in TARGET_OPTIONS}
        with exit_on_error():
            if inspect.iscoroutine(result := command(target_from_options(invocation), **command_arguments)):
                import asyncio

                asyncio.run(result)

    return with_target_options(invoked, list(inspect.signature(command).parameters.values())[1:])


def with_target_options(function: Any, command_parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """Rewrites the signature that Typer reads, to be `command_parameters` plus the cluster options."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter("invocation", keyword, annotation=typer.Context),
        *(parameter.replace(kind=keyword) for parameter in command_parameters),
        *(
            inspect.Parameter(name, keyword, default=None, annotation=Annotated[OptionalText, definition])
            for name, definition in TARGET_OPTIONS.items()
        ),
    ]
    function.__signature__ = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function  # type: ignore[no-any-return]


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turns errors that the user can fix into a one-line message and an exit code, with no traceback."""
    from rota.client.errors import RotaError, WaitTimeoutError
    from rota.resources.errors import SpecError

    try:
        yield
    except (RotaError, SpecError) as error:
        fail(str(error), EXIT_TIMEOUT if isinstance(error, WaitTimeoutError) else EXIT_FAILURE)
    except KeyboardInterrupt:
        raise typer.Exit(EXIT_INTERRUPTED) from None
    except BrokenPipeError:
        # Redirect standard output, or Python would report the broken pipe again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(EXIT_BROKEN_PIPE) from None


def printable(text: str) -> str:
    """Escapes control characters, so that text reported by a job cannot control the terminal."""
    return text if text.isprintable() else "".join(_escape_char(char) for char in text)


def _escape_char(char: str) -> str:
    return char if char.isprintable() else " " if char.isspace() else repr(char)[1:-1]


def print_stderr(text: str) -> None:
    typer.echo(printable(text), err=True)


def fail(message: str, code: int = EXIT_FAILURE) -> NoReturn:
    print_stderr(f"rota: {message}")
    raise typer.Exit(code)


def namespace_filter(all_namespaces: bool) -> str | None:
    """Returns the `namespace` argument for a client call, where None means the client's own namespace."""
    return ALL_NAMESPACES if all_namespaces else None


def read_assignments(assignments: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not (equals and (name := name.strip())):
            fail(f'"{assignment}" is not NAME=VALUE; write it like REGION=eu', EXIT_USAGE)
        if values.setdefault(name, value) != value:
            fail(f"{name} is given twice with different values; remove one", EXIT_USAGE)
    return values
