"""Installs and upgrades the CRDs. They are not among the release's manifests, so no rollback takes them back."""

import typer

from rota.kube.api import Api, Json, Resource
from rota.model.custom_object import Name
from rota.resources.base import GROUP
from rota.resources.crds import definition_of
from rota.resources.kinds import KINDS
from rota.resources.revision import REVISION, revision_field

_CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
_NAMES = {kind: Name("", f"{kind.plural}.{GROUP}") for kind in KINDS}
# A tool that has installed the CRDs as manifests would delete them, with every object, once the chart lacks them.
_KEEP = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}


async def upgrade(api: Api) -> None:
    for kind, name in _NAMES.items():
        if _is_newer(await api.get(_CRDS, name)):
            typer.echo(f"Kept {name.name}, which is from a later release")
            continue
        definition = definition_of(kind)
        definition["metadata"]["annotations"] = _KEEP
        await api.request(
            "PATCH",
            _CRDS.path(name),
            definition,
            params={"fieldManager": "rota-setup", "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
        typer.echo(f"Applied {name.name}")


async def remove(api: Api) -> None:
    for name in _NAMES.values():
        await api.delete(_CRDS, name, None)


def _is_newer(definition: Json | None) -> bool:
    return definition is not None and any(
        revision_field(REVISION + 1)
        in version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
        for version in definition["spec"]["versions"]
    )
