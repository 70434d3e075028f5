"""Carries out `rota import`. Objects go to standard output, and warnings to standard error."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import typer

from rota.cli.common import EXIT_USAGE, Format, fail, print_stderr
from rota.cli.handlers import manifests
from rota.cli.handlers.output import MACHINE_FORMATS, print_json
from rota.cli.validation.kubernetes_schema import POD_TEMPLATE
from rota.cli.validation.structure import remove_kubernetes_misfits
from rota.client import ALL_NAMESPACES, AsyncClient, NotFoundError, Target
from rota.importers import Conversion, convert_argo, convert_batch, convert_cronjobs, write_yaml
from rota.importers.cronjob_pod import TEMPLATE_PATH
from rota.importers.manifests import name_of
from rota.resources.errors import SpecError


def read_files(paths: Sequence[str]) -> list[Any]:
    return [
        document.value
        for path in manifests.expand_paths(paths)
        for document in manifests.read_documents(path)
    ]


async def read_cluster(target: Target, selector: str, namespace: str | None) -> list[Any]:
    async with AsyncClient.connect(target) as rota:
        where = "any namespace" if namespace == ALL_NAMESPACES else f"the namespace {rota.namespace}"
        if not (found := await rota.cronjobs(selector=selector, namespace=namespace)):
            raise NotFoundError(f"no CronJob found in {where}; to read standard input, give -")
        return found


def import_cronjobs(
    documents: Sequence[Any], output: Format, *, suspended: bool, namespace: str | None
) -> None:
    conversion = convert_cronjobs(documents, suspended=suspended)
    conversion.warnings.extend(_mistakes_in_templates(conversion))
    _print_conversion(conversion, output, namespace)


def _mistakes_in_templates(conversion: Conversion) -> Iterator[str]:
    """kubectl may have dropped a misspelt pod field from the CronJob, but Rota refuses a template that has one."""
    for body in conversion.objects:
        if body["kind"] == "Job":
            for mistake in remove_kubernetes_misfits(deepcopy(body["spec"]["template"]), POD_TEMPLATE, None):
                yield f"CronJob {name_of(body)}: {mistake.below(TEMPLATE_PATH)}; correct it, or Rota refuses the Job"


def import_argo(paths: Sequence[str], output: Format, *, suspended: bool, namespace: str | None) -> None:
    _print_conversion(convert_argo(read_files(paths), suspended=suspended), output, namespace)


def import_batch(path: str, name: str | None, output: Format, *, namespace: str | None) -> None:
    try:
        conversion = convert_batch(
            manifests.read_bytes(path), name=name or ("batch" if path == "-" else Path(path).stem)
        )
    except SpecError as error:
        fail(f"{manifests.display_name(path)}: {error}")
    _print_conversion(conversion, output, namespace)


def _print_conversion(conversion: Conversion, output: Format, namespace: str | None) -> None:
    """Prints the objects and warnings. As with kubectl, `-n` applies only to objects without a namespace."""
    if output not in MACHINE_FORMATS:
        fail("-o takes yaml or json here", EXIT_USAGE)
    for body in conversion.objects if namespace else ():
        body["metadata"].setdefault("namespace", namespace)
    if output is Format.JSON:
        print_json({"apiVersion": "v1", "kind": "List", "items": conversion.objects}, output)
    else:
        typer.echo(write_yaml(conversion.objects).encode(), nl=False)
    for warning in conversion.warnings:
        print_stderr(f"warning: {warning}")
