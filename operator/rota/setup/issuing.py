"""Makes a certificate authority and the servers' certificates, and decides when each must be made again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_AUTHORITY_LIFE, _SERVER_LIFE = timedelta(days=3650), timedelta(days=365)
_CLOCK_LEEWAY = timedelta(days=1)


@dataclass(frozen=True)
class Identity:
    """The content of a Kubernetes TLS Secret."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey
    trusted: Sequence[x509.Certificate]

    @classmethod
    def from_files(cls, files: dict[str, str]) -> Self | None:
        """Returns None if a file is missing or unusable."""
        with suppress(KeyError, ValueError, TypeError):
            key = serialization.load_pem_private_key(files["tls.key"].encode(), None)
            certificate = x509.load_pem_x509_certificate(files["tls.crt"].encode())
            if isinstance(key, ec.EllipticCurvePrivateKey) and certificate.public_key() == key.public_key():
                return cls(certificate, key, x509.load_pem_x509_certificates(files["ca.crt"].encode()))
        return None

    def as_files(self) -> dict[str, str]:
        pem = serialization.Encoding.PEM
        key = self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return {
            "tls.crt": self.certificate.public_bytes(pem).decode(),
            "tls.key": key.decode(),
            "ca.crt": b"".join(authority.public_bytes(pem) for authority in self.trusted).decode(),
        }

    def is_due(self, now: datetime) -> bool:
        """Whether less than a third of its life is left."""
        start, end = self.certificate.not_valid_before_utc, self.certificate.not_valid_after_utc
        return end - now < (end - start) / 3


def current_authority(known: Identity | None, now: datetime) -> Identity:
    """An authority that is replaced stays trusted until it ends, so its servers' certificates stay good."""
    if known and not known.is_due(now):
        return known
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Rota {now:%Y-%m-%d %H:%M:%S}")
    usage = x509.KeyUsage(
        True,
        False,
        False,
        False,
        False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        _builder(name, name, key, now, _AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .sign(key, hashes.SHA256())
    )
    earlier = [one for one in known.trusted if one.not_valid_after_utc > now] if known else []
    return Identity(certificate, key, [certificate, *earlier])


def current_server(
    known: Identity | None, hosts: Sequence[str], authority: Identity, now: datetime
) -> Identity:
    if known and not known.is_due(now) and _is_trusted(known.certificate, authority):
        return Identity(known.certificate, known.key, authority.trusted)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _builder(_name(hosts[0]), authority.certificate.subject, key, now, _SERVER_LIFE)
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key()), critical=False
        )
        .sign(authority.key, hashes.SHA256())
    )
    return Identity(certificate, key, authority.trusted)


def _is_trusted(certificate: x509.Certificate, authority: Identity) -> bool:
    for issuer in authority.trusted:
        with suppress(ValueError, InvalidSignature):
            certificate.verify_directly_issued_by(issuer)
            return True
    return False


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=(now - _CLOCK_LEEWAY).replace(tzinfo=None),
        not_valid_after=(now + life).replace(tzinfo=None),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
