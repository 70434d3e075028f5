"""Reads which namespace has a name at present."""

from datetime import datetime

from rota.kube.api import Api, Resource
from rota.model.custom_object import Name
from rota.model.namespace import Namespace

_NAMESPACES = Resource("v1", "namespaces")


async def read_namespace(api: Api, name: str) -> Namespace | None:
    """Return the namespace, or None if there is none of that name. Raises ApiError."""
    if (body := await api.get(_NAMESPACES, Name("", name), timeout=5)) is None:
        return None
    metadata = body["metadata"]
    return Namespace(
        name=name,
        uid=metadata["uid"],
        create_time=datetime.fromisoformat(metadata["creationTimestamp"]),
        terminating="deletionTimestamp" in metadata,
    )
