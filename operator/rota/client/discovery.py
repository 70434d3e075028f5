"""Finds Rota's Service, and decides whether it may be sent the caller's token.

Anyone who can edit a namespace can give a Service there Rota's name and labels, so those earn no trust. The
caller's token goes only to one namespace: the one that the caller named, or else the one that an administrator
named in the ClusterRole `rota-installation`, or else `rota-system`. A Service found elsewhere is sent a token of
the viewer service account in its own namespace, which gives its owner nothing new.
"""

from dataclasses import dataclass, replace

import aiohttp

from rota.client.cluster import checked_name
from rota.client.errors import ForbiddenError, RotaError, UnavailableError, as_client_errors
from rota.client.permissions import PROXY_FIX
from rota.kube.api import Api, ApiError, Resource
from rota.model.custom_object import Name
from rota.model.target import Target

DEFAULT_SERVICE = Name("rota-system", "rota")
SERVICE_SELECTOR = "app.kubernetes.io/name=rota,app.kubernetes.io/component=operator"

_SERVICES = Resource("v1", "services")
_CLUSTER_ROLES = Resource("rbac.authorization.k8s.io/v1", "clusterroles")
_INSTALLATION, _NAMESPACE_ANNOTATION = Name("", "rota-installation"), "rota.dev/namespace"
_NAMESPACE_HINT = "give --rota-namespace (or ROTA_NAMESPACE) to say where Rota is installed"
_SIGNS_OF_A_TIMEOUT = ("timed out", "timeout", "deadline exceeded")
_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=8)


@dataclass
class Service:
    name: Name
    trusted: bool = False
    _probe_result: ApiError | bool = False

    async def probe(self, api: Api) -> ApiError | None:
        """Asks the Service for its health, without a token, and returns the error if there is one."""
        if self._probe_result is False:
            try:
                async with api.stream("GET", f"{self.proxy}/healthz", timeout=_PROBE_TIMEOUT):
                    self._probe_result = True
            except ApiError as error:
                self._probe_result = error
        return self._probe_result if isinstance(self._probe_result, ApiError) else None

    async def is_blocked(self, api: Api) -> bool:
        """Whether the API server's packets to Rota's pods seem to be dropped."""
        error = await self.probe(api)
        return error is not None and any(sign in str(error) for sign in _SIGNS_OF_A_TIMEOUT)

    @property
    def proxy(self) -> str:
        """The path to the Service's TLS port. The API server encrypts, but does not verify the certificate."""
        return f"{_SERVICES.collection(self.name.namespace)}/https:{self.name.name}:https/proxy"

    def __str__(self) -> str:
        return "/".join(self.name)


async def find_service(api: Api, target: Target, own_namespace: str) -> Service:
    """Finds Rota's Service. `own_namespace` is the namespace of the kubeconfig context."""
    wanted = target.rota_service and checked_name(target.rota_service, "Service name")
    if named := await named_namespace(api, target):
        return replace(await _first_that_answers(api, [named], wanted), trusted=True)
    usual_namespaces = list(dict.fromkeys([DEFAULT_SERVICE.namespace, own_namespace]))
    if everywhere := await _list_labelled(api, None, wanted):
        service = Service(_choose_service(everywhere, usual_namespaces))
    else:
        service = await _first_that_answers(api, usual_namespaces, wanted)
    return replace(service, trusted=service.name.namespace == DEFAULT_SERVICE.namespace)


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
        if any(port.get("name") == "https" for port in item["spec"].get("ports", ()))
    )
    return [name for name in found if wanted in (None, name.name)]


async def _first_that_answers(api: Api, namespaces: list[str], wanted: str | None) -> Service:
    """Returns the first Service that exists and that the caller may use. No token is sent to find out."""
    refusals: dict[str, int] = {}
    for namespace in namespaces:
        labelled = [] if wanted else await _list_labelled(api, namespace, None)
        service = Service(_require_single(labelled or [Name(namespace, wanted or DEFAULT_SERVICE.name)]))
        if (error := await service.probe(api)) is None or error.status not in (403, 404):
            # The Service exists. The real request will report what is wrong with it.
            return service
        refusals[str(service)] = error.status
    if forbidden := [name for name, status in refusals.items() if status == 403]:
        raise ForbiddenError(
            f"you may not use the Service {' or '.join(forbidden)} (get on services/proxy, for"
            f" https:{wanted or DEFAULT_SERVICE.name}:https); {PROXY_FIX}. If Rota is elsewhere, {_NAMESPACE_HINT}",
            status=403,
        )
    raise UnavailableError(f"there is no Service {' or '.join(refusals)}; {_NAMESPACE_HINT}, or --server")
