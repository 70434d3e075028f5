"""Builds the objects that a cycle's pods mount: its workspace claim, and a ConfigMap for each large value.

The JobFlowRun owns them, so they last for as long as the cycle can be repaired.
"""

from typing import Any

from rota.model.run import Run
from rota.policy.runs.identity import labels_of, owner_references
from rota.resources.flow import Workspace
from rota.resources.kinds import CYCLE

Json = dict[str, Any]

VALUE_KEY = "value"


def claim_object(cycle: Run, name: str, workspace: Workspace) -> Json:
    template = workspace.volume_claim_template
    metadata = _metadata(cycle, name)
    metadata |= {
        "labels": template.metadata.labels | metadata["labels"],
        "annotations": template.metadata.annotations,
    }
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template.spec}


def value_object(cycle: Run, name: str, text: str) -> Json:
    metadata = _metadata(cycle, name)
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata,
        "immutable": True,
        "data": {VALUE_KEY: text},
    }


def _metadata(cycle: Run, name: str) -> Json:
    return {
        "name": name,
        "namespace": cycle.namespace,
        "labels": labels_of(cycle),
        "ownerReferences": owner_references(CYCLE.name, cycle.name, cycle.uid),
    }
