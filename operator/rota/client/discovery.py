"""Finds Rota's Service, and decides whether it may be sent the caller's token.

Anyone who can edit a namespace can give a Service there Rota's name and labels, so those earn no trust. The
caller's token goes only to one namespace: the one that the caller named, or else the one that an administrator
named in the ClusterRole `rota-installation`, or else `rota-system`. A Service found elsewhere is sent a token of
the viewer service account in its own namespace, which gives its owner nothing new.
"""

from dataclasses import dataclass

import aiohttp

from rota.client.cluster import checked_name
from rota.client.errors import ForbiddenError, RotaError, UnavailableError, as_client_errors
from rota.kube.api import Api, ApiError, Resource
from rota.model.custom_object import Name
from rota.model.target import Target

DEFAULT_SERVICE = Name("rota-system", "rota")
SERVICE_SELECTOR = "app.kubernetes.io/name=rota,app.kubernetes.io/component=operator"

_SERVICES = Resource("v1", "services")
_CLUSTER_ROLES = Resource("rbac.authorization.k8s.io/v1", "clusterroles")
_INSTALLATION, _NAMESPACE_ANNOTATION = Name("", "rota-installation"), "rota.dev/namespace"
_NAMESPACE_HINT = "give --rota-namespace (or ROTA_NAMESPACE) to say where Rota is installed"


@dataclass(frozen=True)
class Service:
    name: Name
    trusted: bool = False

    @property
    def proxy(self) -> str:
        return f"{_SERVICES.path(self.name)}:http/proxy"

    def __str__(self) -> str:
        return "/".join(self.name)


async def find_service(api: Api, target: Target, own_namespace: str) -> Service:
    """Finds Rota's Service. `own_namespace` is the namespace of the kubeconfig context."""
    wanted = target.rota_service and checked_name(target.rota_service, "Service name")
    if named := await named_namespace(api, target):
        return Service(await _first_that_answers(api, [named], wanted), trusted=True)
    usual_namespaces = list(dict.fromkeys([DEFAULT_SERVICE.namespace, own_namespace]))
    if everywhere := await _list_labelled(api, None, wanted):
        name = _choose_service(everywhere, usual_namespaces)
    else:
        name = await _first_that_answers(api, usual_namespaces, wanted)
    return Service(name, trusted=name.namespace == DEFAULT_SERVICE.namespace)


async def named_namespace(api: Api, target: Target) -> str | None:
    """Returns the namespace that the caller or an administrator has named as Rota's, if either has."""
    named = target.rota_namespace or await _announced_namespace(api)
    return checked_name(named, "namespace") if named else None


async def _announced_namespace(api: Api) -> str | None:
    with as_client_errors():
        try:
            role = await api.get(_CLUSTER_ROLES, _INSTALLATION)
        except ApiError as error:
            # The role grants the right to read it, so most callers are refused when it does not exist.
            if error.status != 403:
                raise
            return None
    annotations: dict[str, str] = (role and role["metadata"].get("annotations")) or {}
    return annotations.get(_NAMESPACE_ANNOTATION)


def _choose_service(found: list[Name], preferred_namespaces: list[str]) -> Name:
    for namespace in preferred_namespaces:
        if there := [name for name in found if name.namespace == namespace]:
            return _require_single(there)
    return _require_single(found)


def _require_single(found: list[Name]) -> Name:
    if len(found) > 1:
        names = ", ".join("/".join(name) for name in found)
        raise RotaError(
            f"several Services have Rota's labels ({names}); give --rota-namespace and --rota-service"
        )
    return found[0]


async def _list_labelled(api: Api, namespace: str | None, wanted: str | None) -> list[Name]:
    """Lists the Services that have Rota's labels. The list is empty if the caller may not list Services."""
    try:
        with as_client_errors():
            page = await api.request(
                "GET", _SERVICES.collection(namespace), params={"labelSelector": SERVICE_SELECTOR}
            )
    except ForbiddenError as error:
        if error.status == 401:
            raise
        return []
    found = (
        Name(item["metadata"]["namespace"], item["metadata"]["name"])
        for item in page["items"]
        if any(port.get("name") == "http" for port in item["spec"].get("ports", ()))
    )
    return [name for name in found if wanted in (None, name.name)]


async def _first_that_answers(api: Api, namespaces: list[str], wanted: str | None) -> Name:
    """Returns the first Service that exists and that the caller may use. No token is sent to find out."""
    refusals: dict[str, int] = {}
    for namespace in namespaces:
        labelled = [] if wanted else await _list_labelled(api, namespace, None)
        service = Service(_require_single(labelled or [Name(namespace, wanted or DEFAULT_SERVICE.name)]))
        try:
            async with api.stream("GET", f"{service.proxy}/healthz", timeout=aiohttp.ClientTimeout(total=15)):
                return service.name
        except ApiError as error:
            if error.status not in (403, 404):
                # The Service exists. The real request will report what is wrong with it.
                return service.name
            refusals[str(service)] = error.status
    if forbidden := [name for name, status in refusals.items() if status == 403]:
        raise ForbiddenError(
            f"you may not use the Service {' or '.join(forbidden)} (get on services/proxy, for"
            f" {wanted or DEFAULT_SERVICE.name}:http); ask for that right, or {_NAMESPACE_HINT}",
            status=403,
        )
    raise UnavailableError(f"there is no Service {' or '.join(refusals)}; {_NAMESPACE_HINT}, or --server")
