"""What an installation of Rota tells its pods about itself, and the mistakes that it can find in itself."""

from dataclasses import dataclass
from enum import StrEnum

SERVER_FILE = "server"
AUTHORITY_FILE = "ca.crt"
PLAIN_PORT_HEADER = "Rota-Plain-Port"
"""Marks each answer of the port that takes no Kubernetes tokens."""


@dataclass(frozen=True, slots=True)
class Installation:
    namespace: str
    tls_url: str | None = None
    """Where pods reach the TLS port. It is None for an operator without a certificate."""
    authority: str = ""
    """The PEM certificates with which a client verifies that port."""


class MistakeKind(StrEnum):
    OLD_CRDS = "OldCrds"
    SHARED_NAMESPACE = "SharedNamespace"
    CLOCK_SKEW = "ClockSkew"
    TRANSACTION_POOLING = "TransactionPooling"
    CERTIFICATE_EXPIRING = "CertificateExpiring"


@dataclass(frozen=True, slots=True)
class Mistake:
    """Anyone may read the texts, so they name no tenant."""

    kind: MistakeKind
    cause: str
    fix: str
    stops_work: bool = False

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}"
