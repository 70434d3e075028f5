"""Writes docs/cli-options.md from the help texts."""

from collections.abc import Iterator, Sequence

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from generators.markdown import escaped, link_to_section, page, table
from rota.cli import app
from rota.cli.common import TARGET_OPTIONS

Parameter = TyperArgument | TyperOption

_INTRODUCTION = """\
This page has every command with its options, as `--help` shows them. `kubectl rota` takes the same commands.
[The command line](cli.md) is the guide."""

_GLOBAL_OPTIONS = """\
The options that choose the cluster may come before or after the command's name. A name in brackets is a
variable that sets the option too. The options for completion stand alone, without a command."""


def cli_options_page() -> str:
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    commands = dict(commands_of(root))
    summaries = [(link_to_section(name), _paragraphs(command)[0]) for name, command in commands.items()]
    blocks = [_INTRODUCTION, table(("Command", "What it does"), summaries)]
    blocks += ["## Global options", _GLOBAL_OPTIONS, _table_of(parameters_of(root))]
    for name, command in commands.items():
        blocks += _section(name, command)
    return page("Commands and options", blocks, source="operator/rota/cli")


def commands_of(group: TyperGroup, prefix: str = "rota") -> Iterator[tuple[str, TyperCommand]]:
    """Yield each command that `--help` lists, with its full name."""
    for name, command in group.commands.items():
        if command.hidden:
            continue
        if isinstance(command, TyperGroup):
            yield from commands_of(command, f"{prefix} {name}")
        elif isinstance(command, TyperCommand):
            yield f"{prefix} {name}", command


def parameters_of(command: TyperCommand | TyperGroup) -> list[Parameter]:
    return [
        parameter for parameter in command.params if isinstance(parameter, Parameter) and not parameter.hidden
    ]


def _section(name: str, command: TyperCommand) -> Iterator[str]:
    parameters = parameters_of(command)
    # `rota operator` has a --namespace and a --context of its own, with other meanings.
    takes_global_options = TARGET_OPTIONS.keys() <= {parameter.name for parameter in parameters}
    if takes_global_options:
        parameters = [parameter for parameter in parameters if parameter.name not in TARGET_OPTIONS]
    arguments = [_spelling(parameter) for parameter in parameters if isinstance(parameter, TyperArgument)]
    yield f"## {name}"
    yield f"`{' '.join([name, *arguments])}`"
    yield from _paragraphs(command)
    if parameters:
        yield _table_of(parameters)


def _paragraphs(command: TyperCommand) -> list[str]:
    return [escaped(paragraph) for paragraph in (command.help or "").split("\n\n")]


def _table_of(parameters: Sequence[Parameter]) -> str:
    rows = [(f"`{_spelling(parameter)}`", _meaning(parameter)) for parameter in parameters]
    return table(("Argument or option", "Meaning"), rows)


def _spelling(parameter: Parameter) -> str:
    if isinstance(parameter, TyperArgument):
        return parameter.metavar or parameter.opts[0].upper()
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or 'VALUE'}"


def _meaning(parameter: Parameter) -> str:
    meaning = escaped(parameter.help or "")
    if isinstance(parameter, TyperArgument):
        return meaning
    if parameter.required:
        return f"Required. {meaning}"
    if parameter.show_default and parameter.default and not parameter.is_flag:
        return f"{meaning} Default: {parameter.default}."
    return meaning
