"""Creates a certificate authority for each sandbox, and the certificates that it signs."""

import base64
import shutil
from collections.abc import Sequence
from pathlib import Path

from sandbox import addresses
from sandbox.commands import run

_SUBJECTS = {
    "server": "/CN=sandbox",
    "admin": "/O=system:masters/CN=admin",
    "kubelet": f"/O=system:nodes/CN=system:node:{addresses.NODE_NAME}",
}
_SERVER_NAMES = (
    *(f"IP:{address}" for address in (addresses.LOOPBACK, addresses.BRIDGE, addresses.API_SERVICE)),
    *(f"DNS:kubernetes{suffix}" for suffix in ("", ".default", ".default.svc")),
    f"DNS:kubernetes.default.svc.{addresses.DOMAIN}",
    "DNS:localhost",
)


def create(directory: Path, openssl: Path) -> None:
    """Write NAME.crt and NAME.key for the authority and each identity, and the key that signs tokens."""
    authority = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
    _write_certificate(directory, openssl, "ca", "/CN=sandbox-ca", authority)
    for name, subject in _SUBJECTS.items():
        _issue(directory, openssl, name, subject, _SERVER_NAMES if name == "server" else ())
    run(openssl, "genrsa", "-out", "tokens.key", "2048", cwd=directory)


def create_for_node(directory: Path, openssl: Path, authority: Path, node: addresses.NodeAddresses) -> None:
    """Write an extra node's certificates, signed by the authority that is in the directory `authority`."""
    for name in ("ca.crt", "ca.key"):
        shutil.copy(authority / name, directory)
    _issue(directory, openssl, "server", f"/CN={node.name}", [f"IP:{node.address}"])
    _issue(directory, openssl, "kubelet", f"/O=system:nodes/CN=system:node:{node.name}", ())


def _issue(directory: Path, openssl: Path, name: str, subject: str, server_names: Sequence[str]) -> None:
    extensions = ["extendedKeyUsage=serverAuth,clientAuth", "keyUsage=critical,digitalSignature"]
    if server_names:
        extensions.append(f"subjectAltName={','.join(server_names)}")
    _write_certificate(directory, openssl, name, subject, extensions, signer="-CA ca.crt -CAkey ca.key")


def _write_certificate(
    directory: Path, openssl: Path, name: str, subject: str, extensions: list[str], signer: str = ""
) -> None:
    # Use no config file, because its defaults differ from one machine to the next.
    request = "req -config /dev/null -x509 -days 365 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    arguments = f"{request} -subj {subject} -keyout {name}.key -out {name}.crt {signer}".split()
    run(openssl, *arguments, *(f"-addext={extension}" for extension in extensions), cwd=directory)


def kubeconfig(
    directory: Path, identity: str, port: int, host: str = addresses.LOOPBACK
) -> dict[str, object]:
    def embedded(name: str) -> str:
        return base64.b64encode((directory / name).read_bytes()).decode()

    cluster = {
        "server": f"https://{host}:{port}",
        "certificate-authority-data": embedded("ca.crt"),
    }
    user = {
        "client-certificate-data": embedded(f"{identity}.crt"),
        "client-key-data": embedded(f"{identity}.key"),
    }
    context = {"cluster": "sandbox", "user": identity, "namespace": "default"}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": identity, "user": user}],
        "contexts": [{"name": "sandbox", "context": context}],
        "current-context": "sandbox",
    }
