"""Carries out `rota validate`.

It checks each object alone, and then against the other objects in the same files.
"""

from collections.abc import Sequence

import typer

from rota.cli.common import EXIT_USAGE, fail, print_stderr, printable
from rota.cli.handlers import manifests
from rota.cli.handlers.manifests import Manifest
from rota.cli.validation.kubernetes_schema import minor_version
from rota.cli.validation.objects import check_alone
from rota.cli.validation.references import ObjectsInFiles
from rota.client import InvalidError
from rota.resources.errors import SpecError


def validate(
    paths: Sequence[str], namespace: str | None, *, strict: bool, kubernetes_version: str | None
) -> None:
    """Checks the files, and reports on every object and file instead of stopping at the first mistake."""
    try:
        minor = None if kubernetes_version is None else minor_version(kubernetes_version)
    except ValueError as error:
        fail(f"--kubernetes-version: {error}", EXIT_USAGE)
    found, unreadable = _read(paths)
    checked = [check_alone(manifest, minor) for manifest in found if manifest.is_rota]
    others = ObjectsInFiles(found, checked, namespace or "default")
    problems, invalid = list(unreadable), len(unreadable)
    for subject in checked:
        mistakes = [*subject.mistakes, *others.conflicts_with(subject)]
        for reference, absence in others.absent_for(subject):
            if strict:
                mistakes.append(absence)
            elif reference.is_rota:
                print_stderr(f"{subject.manifest}: note: {absence.cause}")
        for doubt in others.doubts_about(subject):
            print_stderr(f"{subject.manifest}: warning: {doubt}")
        if mistakes:
            problems += _describe(subject.manifest, mistakes)
            invalid += 1
        else:
            typer.echo(printable(f"{subject.manifest}: valid"))
    for problem in problems:
        print_stderr(problem)
    if invalid or not checked:
        fail(f"{invalid} invalid" if invalid else "the files have none of Rota's objects")


def _read(paths: Sequence[str]) -> tuple[list[Manifest], list[str]]:
    """Returns the objects in the files, and a message for each file that cannot be read."""
    found, unreadable = [], []
    for path in manifests.expand_paths(paths):
        try:
            found += manifests.read_manifests([path])
        except InvalidError as error:
            unreadable.append(str(error))
    return found, unreadable


def _describe(manifest: Manifest, mistakes: Sequence[SpecError]) -> list[str]:
    located = sorted((manifest.lines.line_of(str(mistake)), str(mistake)) for mistake in mistakes)
    return [f"{manifest}: {text} (line {line})" for line, text in located]
