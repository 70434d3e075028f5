"""Which cluster a client talks to, and which installation of Rota in that cluster."""

from dataclasses import dataclass

ALL_NAMESPACES = "*"


@dataclass(frozen=True, kw_only=True)
class Target:
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    server: str | None = None
    """The read API's URL. If unset, the client goes through the API server's service proxy."""
    ca_file: str | None = None
    """The certificate authority of `server`. If unset, the system's authorities apply."""
    rota_namespace: str | None = None
    rota_service: str | None = None
