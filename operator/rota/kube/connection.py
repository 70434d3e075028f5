"""Finds the API server, and opens an authenticated HTTP session to it."""

import asyncio
import os
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import aiohttp

from rota.kube import kubeconfig

USER_AGENT = "rota"
"""The API server records this as the field manager of what Rota writes."""

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class NoClusterError(Exception):
    """There is no usable kubeconfig."""


def own_namespace() -> str | None:
    """Return the namespace of the pod that this process runs in, or None outside a pod."""
    return _OWN_NAMESPACE.read_text().strip() if _in_pod() else None


def _in_pod() -> bool:
    return (
        "KUBERNETES_SERVICE_HOST" in os.environ
        and not os.environ.get("KUBECONFIG")
        and _OWN_NAMESPACE.exists()
    )


class ClusterConfig(NamedTuple):
    settings: Any
    """The client library's configuration."""
    namespace: str
    context: str = "in-cluster"
    headers: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Access:
    """Says which cluster to use.

    The default is KUBECONFIG, then the pod's service account, then ~/.kube/config.
    """

    kubeconfig: str | None = None
    context: str | None = None

    async def load(self) -> ClusterConfig:
        """Read the cluster's address and credentials. Raises NoClusterError."""
        # This import takes over half a second, which a command that needs no cluster should not have to wait
        # for.
        from kubernetes.aio import client, config

        settings = client.Configuration()
        path = self.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        try:
            if not self.kubeconfig and not self.context and (namespace := own_namespace()):
                config.load_incluster_config(client_configuration=settings)
                return ClusterConfig(settings, namespace)
            selected = await kubeconfig.choose(path, self.context)
            await config.load_kube_config_from_dict(selected.as_kubeconfig(), None, settings)
        except (config.ConfigException, OSError, ValueError, TypeError, aiohttp.ClientError) as error:
            raise NoClusterError(
                f"cannot use the kubeconfig {path}: {' '.join(str(error).split())}"
            ) from error
        return ClusterConfig(settings, selected.namespace, selected.name, _impersonation(selected.user))


def _impersonation(user: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the impersonation headers that the kubeconfig asks for."""
    # The client library ignores these settings, so the caller would act with more rights than they chose.
    named = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    groups = [("Impersonate-Group", group) for group in user.get("as-groups", ())]
    return [(header, str(value)) for header, value in (*named, *groups) if value]


class Connection:
    """An authenticated session with the API server. It can be used only in the event loop that opened it."""

    def __init__(
        self,
        access: Access,
        cluster_config: ClusterConfig,
        response_class: type[aiohttp.ClientResponse] = aiohttp.ClientResponse,
    ) -> None:
        settings = self._settings = cluster_config.settings
        self._access, self._renewal_lock = access, asyncio.Lock()
        self.namespace, self.context = cluster_config.namespace, cluster_config.context
        self.server: str = settings.host.rstrip("/")
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=_tls(settings), limit=0),
            headers=[("User-Agent", USER_AGENT), *cluster_config.headers],
            middlewares=[self._authenticated],
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=settings.proxy,
            response_class=response_class,
        )

    @classmethod
    async def open(
        cls, access: Access, response_class: type[aiohttp.ClientResponse] = aiohttp.ClientResponse
    ) -> Self:
        try:
            return cls(access, await access.load(), response_class)
        except (OSError, ValueError) as error:
            raise NoClusterError(f"cannot use the kubeconfig's certificates: {error}") from error

    async def bearer_token(self) -> str | None:
        header = await self._settings.get_api_key_with_prefix("BearerToken")
        return str(header).partition(" ")[2] if header else None

    async def renewed_token(self, refused_token: str) -> str | None:
        """Reload the credentials after a 401. Return the new token, or None if it is the one that was refused."""
        async with self._renewal_lock:
            if await self.bearer_token() == refused_token:
                self._settings = (await self._access.load()).settings
            new_token = await self.bearer_token()
        return None if new_token == refused_token else new_token

    async def _authenticated(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.server_hostname = self._settings.tls_server_name
        if token := await self.bearer_token():
            request.headers["Authorization"] = f"Bearer {token}"
        response = await send(request)
        # A request that was refused had no effect, so it can be repeated.
        if response.status == 401 and token and (new_token := await self.renewed_token(token)):
            response.release()
            request.headers["Authorization"] = f"Bearer {new_token}"
            return await send(request)
        return response


def _tls(settings: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Many clusters' certificates lack the extensions that Python 3.13 began to demand.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
