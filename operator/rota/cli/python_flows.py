"""The `rota build`, `deploy` and `local` commands."""

from typing import Annotated

import typer

from rota.cli.common import (
    EXIT_USAGE,
    OptionalText,
    ParameterAssignments,
    Target,
    cluster_command,
    exit_on_error,
    fail,
    flag,
    option,
    printable,
    read_assignments,
)

PythonFile = Annotated[str, typer.Argument(metavar="FILE", help="A Python file.", show_default=False)]
Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME]...",
        help="Flows and tasks. Default: the file's flows, and its tasks that have a schedule.",
        show_default=False,
    ),
]
Image = Annotated[
    OptionalText, option("--image", metavar="IMAGE", help="The image of the tasks that name none.")
]
ShipCode = Annotated[
    bool,
    flag(
        "--ship-code/--no-ship-code",
        help="Put the code into a ConfigMap, instead of expecting it in the image. This is the default for"
        " deploy, but not for build.",
    ),
]


@cluster_command
def build(
    target: Target, file: PythonFile, names: Names = None, image: Image = None, ship_code: ShipCode = False
) -> None:
    """Print the objects for the flows in a Python file. It needs no cluster."""
    from rota.cli.handlers import building
    from rota.importers.yaml_writing import write_yaml

    bodies = building.manifests_of(file, names or (), image, ship_code=ship_code, namespace=target.namespace)
    typer.echo(write_yaml(bodies), nl=False)


@cluster_command
def deploy(
    target: Target,
    file: PythonFile,
    names: Names = None,
    image: Image = None,
    ship_code: ShipCode = True,
    dry_run: Annotated[
        bool, flag("--dry-run", help="Have the API server check the objects, and change nothing.")
    ] = False,
) -> None:
    """Build the flows in a Python file, and apply them."""
    import asyncio

    from rota.authoring import deploying
    from rota.cli.handlers import building

    bodies = building.manifests_of(file, names or (), image, ship_code=ship_code, namespace=None)
    asyncio.run(deploying.deploy(target, bodies, lambda line: typer.echo(printable(line)), dry_run=dry_run))


def local(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Python, YAML, or a directory of YAML.", show_default=False)
    ],
    name: Annotated[
        OptionalText,
        typer.Argument(
            metavar="[NAME]",
            help="A flow, task or Job. Default: the flow that no other calls.",
            show_default=False,
        ),
    ] = None,
    parameters: ParameterAssignments = None,
    files: Annotated[
        list[str] | None,
        option("--filename", "-f", metavar="FILE", help="YAML with Jobs, flows and ConfigMaps that it uses."),
    ] = None,
    scheduled_time: Annotated[
        OptionalText,
        option(metavar="TIME", help="The time that the run stands for, in the flow's zone. Default: now."),
    ] = None,
    approve: Annotated[
        list[str] | None,
        option("--approve", metavar="TASK", help="Approve or release this task when it asks."),
    ] = None,
    outputs: Annotated[
        list[str] | None, option("--set", metavar="TASK.NAME=VALUE", help="An output of a task that waits.")
    ] = None,
    parallel: Annotated[int, option(metavar="N", min=1, help="The most runs at once. Default: 8.")] = 8,
    resume: Annotated[
        bool, flag("--resume", help="Continue the last run, which failed or was stopped.")
    ] = False,
    pdb: Annotated[bool, flag("--pdb", help="Open the debugger in a Python task that raises.")] = False,
) -> None:
    """Run a flow or a Job as processes on this machine, and print its outputs.

    It exits with 1 after a failure, and with 130 after a stop.
    """
    if resume and (parameters or scheduled_time):
        fail("a run that is resumed keeps its parameters and its time; leave them out", EXIT_USAGE)
    with exit_on_error():
        from rota.cli.handlers import running_locally

        request = running_locally.Request(
            file=file,
            name=name,
            other_files=files or (),
            parameters=read_assignments(parameters),
            scheduled_time=scheduled_time,
            approved=approve or (),
            outputs=read_assignments(outputs),
            parallelism=1 if pdb else parallel,
            resume=resume,
            debug=pdb,
        )
        running_locally.run(request)
