"""Tells a pod which installation has created it, and how to reach that installation over TLS."""

from rota.model.installation import AUTHORITY_FILE, SERVER_FILE, Installation
from rota.policy.launch.pod_builder import Json, with_annotation_files
from rota.policy.runs.identity import INSTALLATION_ANNOTATION, NO_BACKUP_LABEL
from rota.resources.base import GROUP

_SERVER_ANNOTATION = f"{GROUP}/server"
_AUTHORITY_ANNOTATION = f"{GROUP}/ca"


def with_installation(pod: Json, installation: Installation) -> Json:
    annotations = pod["metadata"]["annotations"] | {INSTALLATION_ANNOTATION: installation.namespace}
    spec = pod["spec"]
    if installation.tls_url:
        annotations[_SERVER_ANNOTATION] = installation.tls_url
        annotations[_AUTHORITY_ANNOTATION] = installation.authority
        files = {SERVER_FILE: _SERVER_ANNOTATION, AUTHORITY_FILE: _AUTHORITY_ANNOTATION}
        spec = with_annotation_files(spec, files)
    marks = {"annotations": annotations, "labels": pod["metadata"]["labels"] | NO_BACKUP_LABEL}
    return pod | {"metadata": pod["metadata"] | marks, "spec": spec}
