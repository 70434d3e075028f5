"""Creates a default StorageClass with a fixed number of volumes, in place of a provisioner."""

from pathlib import Path

from sandbox.api import Api

_VOLUMES = 16


def create(api: Api, node_root: Path) -> None:
    """Create the StorageClass and its volumes. `node_root` is the node's file system as seen from this process."""
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    api.create(
        "/apis/storage.k8s.io/v1/storageclasses",
        {
            "metadata": {"name": "standard", "annotations": default},
            "provisioner": "kubernetes.io/no-provisioner",
        },
    )
    for number in range(_VOLUMES):
        path = f"var/lib/volumes/{number}"
        (node_root / path).mkdir(parents=True)
        (node_root / path).chmod(0o777)  # fsGroup does not apply to a hostPath.
        spec = {
            "storageClassName": "standard",
            "capacity": {"storage": "100Gi"},
            "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
            "hostPath": {"path": f"/{path}"},
        }
        api.create("/api/v1/persistentvolumes", {"metadata": {"name": f"volume-{number}"}, "spec": spec})
