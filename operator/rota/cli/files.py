"""The `rota next`, `validate` and `import` commands. None needs a cluster when it is given files."""

from typing import Annotated

import typer

from rota.cli.common import (
    EXIT_USAGE,
    AllNamespaces,
    Allow,
    Format,
    OptionalText,
    Output,
    Selector,
    Target,
    cluster_command,
    fail,
    flag,
    namespace_filter,
    option,
)
from rota.cli.completion import name_argument

Files = Annotated[
    list[str] | None,
    option(
        "--filename",
        "-f",
        metavar="FILE",
        help="A file, a directory that is read recursively, or - for standard input.",
    ),
]
ManifestFormat = Annotated[Format, option("--output", "-o", metavar="FORMAT", help="yaml or json.")]

imports = typer.Typer(help="Print other schedulers' definitions as Rota's objects.", no_args_is_help=True)


@cluster_command
async def next_runs(
    target: Target,
    subject: Annotated[
        OptionalText,
        name_argument(
            "[NAME|EXPRESSION]",
            "JobSchedule",
            "Job",
            help="A schedule or Job, or a cron or Quartz expression.",
        ),
    ] = None,
    files: Files = None,
    cron: Annotated[
        OptionalText, option(metavar="EXPRESSION", help="A cron expression, with five fields or a macro.")
    ] = None,
    quartz: Annotated[
        OptionalText, option(metavar="EXPRESSION", help="A Quartz expression, with six or seven fields.")
    ] = None,
    every: Annotated[OptionalText, option(metavar="DURATION", help="Elapsed time, as in 90m.")] = None,
    time_zone: Annotated[
        OptionalText,
        option("--time-zone", "--timezone", metavar="ZONE", help="The expression's zone. Default: UTC."),
    ] = None,
    after: Annotated[
        OptionalText, option(metavar="TIME", help="Start here, in the schedule's zone. Default: now.")
    ] = None,
    count: Annotated[
        int,
        option(
            "--count", "-c", metavar="N", min=1, max=10_000, help="How many due times to show. Default: 5."
        ),
    ] = 5,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Show when a schedule will run: one in the cluster, in a file, or an expression.

    The time that H stands for depends on the namespace, so give -n if the file names none. The list takes the
    schedule's own pause into account, but not its Job's pause, windows or limits.
    """
    from rota.cli.handlers import previews

    expressions = {
        form: text
        for form, text in {"cron": cron, "quartz": quartz, "every": every}.items()
        if text is not None
    }
    if subject is not None and (form := previews.expression_dialect(subject)) and not expressions:
        expressions, subject = {form: subject}, None
    if (expressions and (subject or files)) or (time_zone and not expressions):
        fail("give one of: a name, files, or an expression with its --time-zone", EXIT_USAGE)
    if expressions:
        schedules = [previews.from_expression(expressions, time_zone)]
    elif files:
        schedules = previews.from_files(files, subject, target.namespace)
    else:
        schedules = await previews.from_cluster(target, subject, selector, namespace_filter(all_namespaces))
    previews.show(schedules, after, count, output)


@cluster_command
def validate(
    target: Target,
    files: Files = None,
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="The same as -f.", show_default=False)
    ] = None,
    strict: Annotated[
        bool,
        flag(
            "--strict",
            help="Also fail on a reference to an object that is not in the files: Rota's kinds, and"
            " ServiceAccounts, ConfigMaps, Secrets and PersistentVolumeClaims unless they are optional. A"
            " SealedSecret or an ExternalSecret counts as its Secret.",
        ),
    ] = False,
    kubernetes_version: Annotated[
        OptionalText,
        option(
            metavar="VERSION",
            help="Accept only the pod fields of this version, such as 1.34. Feature gates are not considered."
            " Default: the fields of every version from 1.30 to 1.37.",
        ),
    ] = None,
) -> None:
    """Check Rota's objects in files, without a cluster.

    It prints each mistake with its file, field and line, and then exits with 1. It checks Rota's own fields,
    the references between the objects, and pod templates against Kubernetes' schema and its commonest rules.
    Rarer rules, quotas and admission policies apply only in the cluster. Checks that span several fields run
    once each field is valid, and report only their first finding.
    """
    from rota.cli.handlers import validating

    if not (files or paths):
        fail("give the files to check: rota validate -f jobs.yaml", EXIT_USAGE)
    all_paths = [*(files or ()), *(paths or ())]
    validating.validate(all_paths, target.namespace, strict=strict, kubernetes_version=kubernetes_version)


@imports.command("cronjob")
@cluster_command
async def import_cronjobs(
    target: Target,
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...", help="Files, directories or -. Default: the cluster's.", show_default=False
        ),
    ] = None,
    files: Files = None,
    suspended: Annotated[
        bool, flag("--suspended", help="Suspend the schedules, so that only the CronJobs run for now.")
    ] = False,
    verify: Annotated[
        bool,
        flag(
            "--verify",
            help="Instead, compare each CronJob with the Job and the JobSchedule of its name, in every field"
            " and the next 100 due times, and exit with 1 if they differ. They are taken from the cluster"
            " or the files, or else are the ones that would be printed.",
        ),
    ] = False,
    selector: Selector = "",
    all_namespaces: AllNamespaces = False,
    allow: Allow = None,
    output: ManifestFormat = Format.YAML,
) -> None:
    """Print a Job and a JobSchedule for each CronJob. It changes nothing."""
    from rota.cli.handlers import importing

    if all_paths := [*(paths or ()), *(files or ())]:
        if selector or all_namespaces:
            fail(
                "-l and -A choose among the cluster's CronJobs; leave out either these options or the files",
                EXIT_USAGE,
            )
        documents = importing.read_files(all_paths)
    else:
        documents = await importing.read_cluster(target, selector, namespace_filter(all_namespaces))
    if not verify:
        importing.import_cronjobs(
            documents,
            output,
            suspended=suspended,
            allow=allow or (),
            namespace=target.namespace,
            are_from_files=bool(all_paths),
        )
        return
    from rota.cli.handlers import verifying

    beside = [] if all_paths else await verifying.rota_objects_beside(target, documents)
    verifying.verify([*documents, *beside], target.namespace or "default", allow or ())


@imports.command("argo")
@cluster_command
def import_argo(
    target: Target,
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="Files, directories or -.", show_default=False),
    ] = None,
    files: Files = None,
    suspended: Annotated[
        bool, flag("--suspended", help="Suspend the schedules, so that only Argo runs for now.")
    ] = False,
    allow: Allow = None,
    output: ManifestFormat = Format.YAML,
) -> None:
    """Print a JobFlow for each CronWorkflow or WorkflowTemplate of Argo. It changes nothing."""
    from rota.cli.handlers import importing

    if not (all_paths := [*(paths or ()), *(files or ())]):
        fail(
            "give the files to convert, or - to read them from `kubectl get cronwf,wftmpl -o yaml`",
            EXIT_USAGE,
        )
    importing.import_argo(
        all_paths, output, suspended=suspended, allow=allow or (), namespace=target.namespace
    )


@imports.command("batch")
@cluster_command
def import_batch(
    target: Target,
    path: Annotated[
        str, typer.Argument(metavar="FILE", help="XML, or - for standard input.", show_default=False)
    ],
    name: Annotated[
        OptionalText, option(metavar="NAME", help="The flow's name. Default: the file's name.")
    ] = None,
    allow: Allow = None,
    output: ManifestFormat = Format.YAML,
) -> None:
    """Print a JobFlow for an XML task hierarchy, with a Job to fill in for each task type."""
    from rota.cli.handlers import importing

    importing.import_batch(path, name, output, allow=allow or (), namespace=target.namespace)
