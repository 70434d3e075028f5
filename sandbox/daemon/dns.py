"""Serves the cluster's DNS over UDP, with address records for Services and the pods of headless Services.

Each query is put to the API server, so there is no copy to go stale. No other name exists.
Arguments: the directory of the certificates, and the API server's port.
"""

import re
import socket
import socketserver
import struct
import sys
from pathlib import Path

from sandbox import addresses
from sandbox.api import Api

_LABEL = "([a-z0-9-]+)"
_SERVICE_NAME = re.compile(rf"(?:{_LABEL}\.)?{_LABEL}\.{_LABEL}\.svc\.{re.escape(addresses.DOMAIN)}")
_HEADER_SIZE = 12
_TYPE_A = b"\x00\x01"
_FOUND, _NO_SUCH_NAME = 0x8580, 0x8583
# The fields are the question's name, type A, class IN, a lifetime of one second, and the address's length.
_RECORD = struct.pack("!HHHIH", 0xC000 | _HEADER_SIZE, 1, 1, 1, 4)


def resolve(api: Api, name: str) -> list[str]:
    if not (match := _SERVICE_NAME.fullmatch(name)):
        return []
    host, service, namespace = match.groups()
    if not (found := api.get(f"/api/v1/namespaces/{namespace}/services/{service}")):
        return []
    if not host and (address := found["spec"].get("clusterIP", "None")) != "None":
        return [address]
    slices = api.get(
        f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        f"?labelSelector=kubernetes.io/service-name={service}"
    )
    return [
        endpoint["addresses"][0]
        for item in (slices["items"] if slices else [])
        for endpoint in item["endpoints"] or []
        if endpoint["conditions"].get("ready", True) and host in (None, endpoint.get("hostname"))
    ]


def reply(api: Api, query: bytes) -> bytes:
    labels, at = [], _HEADER_SIZE
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length].decode("latin-1").lower())
        at += 1 + length
    found = resolve(api, ".".join(labels))
    records = [_RECORD + socket.inet_aton(address) for address in found if query[at + 1 : at + 3] == _TYPE_A]
    header = query[:2] + struct.pack("!5H", _FOUND if found else _NO_SUCH_NAME, 1, len(records), 0, 0)
    return header + query[_HEADER_SIZE : at + 5] + b"".join(records)


def main(api: Api) -> None:
    class Handler(socketserver.DatagramRequestHandler):
        def handle(self) -> None:
            self.wfile.write(reply(api, self.rfile.read()))

    socketserver.ThreadingUDPServer((addresses.BRIDGE, 53), Handler).serve_forever()


if __name__ == "__main__":
    main(Api(Path(sys.argv[1]), int(sys.argv[2])))
