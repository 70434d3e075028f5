"""Finds Rota's Service, and decides whether it may be sent the caller's token.

Anyone who can edit a namespace can give a Service there Rota's labels, so labels alone earn no trust. The
caller's token goes only to a namespace that the caller named, to `rota-system`, or to the namespace of the
kubeconfig context. A Service found elsewhere is sent a token of the viewer service account in its own
namespace, which gives its owner nothing new.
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
_NAMESPACE_HINT = "give --rota-namespace (or ROTA_NAMESPACE) to say where Rota is installed"


@dataclass(frozen=True)
class Service:
    name: Name
    trusted: bool = True

    @property
    def proxy(self) -> str:
        return f"{_SERVICES.path(self.name)}:http/proxy"

    def __str__(self) -> str:
        return "/".join(self.name)


async def find_service(api: Api, target: Target, own_namespace: str) -> Service:
    """Finds Rota's Service.

    `own_namespace` is the namespace of the kubeconfig context. The namespace given with `-n` is never
    trusted, because people use it to look at namespaces that belong to others.
    """
    wanted = target.rota_service and checked_name(target.rota_service, "Service name")
    if target.rota_namespace:
        return await _first_that_answers(api, [checked_name(target.rota_namespace, "namespace")], wanted)
    if everywhere := await _list_labelled(api, None, wanted):
        return _choose_service(everywhere, own_namespace)
    return await _first_that_answers(
        api, list(dict.fromkeys([DEFAULT_SERVICE.namespace, own_namespace])), wanted
    )


def _choose_service(found: list[Name], own_namespace: str) -> Service:
    if usual := [name for name in found if name.namespace == DEFAULT_SERVICE.namespace]:
        return _require_single(usual, trusted=True)
    own = [name for name in found if name.namespace == own_namespace]
    # If there are other candidates, the Service in the context's namespace may be the impostor.
    return _require_single(own or found, trusted=own == found)


def _require_single(found: list[Name], *, trusted: bool) -> Service:
    if len(found) > 1:
        names = ", ".join("/".join(name) for name in found)
        raise RotaError(
            f"several Services have Rota's labels ({names}); give --rota-namespace and --rota-service"
        )
    return Service(found[0], trusted)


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


async def _first_that_answers(api: Api, namespaces: list[str], wanted: str | None) -> Service:
    """Returns the first Service that exists and that the caller may use. No token is sent to find out."""
    refusals: dict[str, int] = {}
    for namespace in namespaces:
        labelled = [] if wanted else await _list_labelled(api, namespace, None)
        service = _require_single(labelled or [Name(namespace, wanted or DEFAULT_SERVICE.name)], trusted=True)
        try:
            async with api.stream("GET", f"{service.proxy}/healthz", timeout=aiohttp.ClientTimeout(total=15)):
                return service
        except ApiError as error:
            if error.status not in (403, 404):
                # The Service exists. The real request will report what is wrong with it.
                return service
            refusals[str(service)] = error.status
    if forbidden := [name for name, status in refusals.items() if status == 403]:
        raise ForbiddenError(
            f"you may not use the Service {' or '.join(forbidden)} (get on services/proxy, for"
            f" {wanted or DEFAULT_SERVICE.name}:http); ask for that right, or {_NAMESPACE_HINT}",
            status=403,
        )
    raise UnavailableError(f"there is no Service {' or '.join(refusals)}; {_NAMESPACE_HINT}, or --server")
