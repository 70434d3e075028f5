"""The `rota` command, which is also installed as `kubectl-rota`.

Each command imports what it needs only when it runs, so that `--help` and completion are quick.
"""

import atexit
import gc
import re
import sys

import typer

from rota.cli import (
    attach_history,
    completion,
    console,
    cutover,
    doctor,
    files,
    flow,
    gateway,
    notify,
    on_call,
    operator,
    python_flows,
    reading,
    running,
    setup,
    trigger,
)
from rota.cli.common import EXIT_USAGE, fail, with_target_options

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000

app = typer.Typer(
    help="Scheduled and on-demand jobs on Kubernetes.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _before_the_command(invocation: typer.Context, **options: object) -> None:
    """Accepts the cluster options before the command's name. Commands read them with `target_from_options`."""
    if invocation.invoked_subcommand == "operator" and any(options.values()):
        fail("the operator's options go after the word operator", EXIT_USAGE)


def version() -> None:
    """Print this program's version."""
    from importlib import metadata

    typer.echo(f"rota {metadata.version('rota')}")


app.callback()(with_target_options(_before_the_command, []))
for _command in (
    *(on_call.report, reading.status, reading.why, running.run, on_call.rerun, running.stop, running.logs),
    *(reading.history, reading.skips, reading.queue, on_call.audit),
    *(running.pause, running.resume, running.backfill),
):
    app.command()(_command)
# Without this setting, a negative priority would be read as an option.
app.command(context_settings={"ignore_unknown_options": True})(running.prioritize)
app.command("next")(files.next_runs)
for _command in (
    *(python_flows.local, python_flows.build, python_flows.deploy),
    *(cutover.cutover, cutover.rollback, doctor.doctor),
    *(files.validate, console.console, operator.operator, gateway.gateway, attach_history.attach_history),
    *(completion.completion, version),
):
    app.command()(_command)
app.add_typer(flow.flow, name="flow")
app.add_typer(trigger.trigger, name="trigger")
app.add_typer(notify.notify, name="notify")
app.add_typer(setup.setup, name="setup", hidden=True)
app.add_typer(files.imports, name="import")


def main() -> None:
    if "operator" not in sys.argv:
        # A command spends most of its time on imports, which leave no garbage that is worth looking for.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    # kubectl accepts -n=billing and -o=json, so remove the "=" that Typer would treat as part of the value.
    app([re.sub(r"^(-[nolfcpg])=(?=.)", r"\1", word) for word in sys.argv[1:]])


def complete_for_kubectl() -> None:
    completion.complete_for_kubectl(app)
