"""Recognises the objects that a deployment tool would change back, and words the change to make in Git."""

from rota.kube.api import Json


def owning_tool(body: Json) -> str | None:
    metadata = body["metadata"]
    marks = metadata.get("labels", {}) | metadata.get("annotations", {})
    managers = {entry.get("manager", "") for entry in metadata.get("managedFields", ())}
    # Argo CD and Flux go first, because what they install from a chart has Helm's marks too.
    if marks.keys() & {"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"} or any(
        manager.startswith("argocd") for manager in managers
    ):
        return "Argo CD"
    if marks.keys() & {"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}:
        return "Flux"
    if "meta.helm.sh/release-name" in marks or marks.get("app.kubernetes.io/managed-by") == "Helm":
        return "Helm"
    return None


def git_warning(body: Json, *, suspend: bool) -> str | None:
    """Returns a warning if a tool owns the object, whose `suspend` is about to get this value."""
    if (tool := owning_tool(body)) is None:
        return None
    return (
        f"{tool} owns the {body['kind']} and can undo this; in Git, give the {body['kind']}"
        f" {body['metadata']['name']} spec.suspend: {str(suspend).lower()}"
    )
