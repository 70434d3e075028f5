"""Runs the proxies of a company network on the loopback. Each leads every name to 127.0.0.1."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


def _relay(client, port, first_bytes=b""):
    with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
        server.sendall(first_bytes)
        while True:
            for source in select.select([client, server], [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                (server if source is client else client).sendall(data)


class _Http(socketserver.BaseRequestHandler):
    def handle(self):
        head = self.request.recv(65536)
        method, target, _ = head.split(b" ", 2)
        address = urlsplit(("//" if method == b"CONNECT" else "") + target.decode())
        self.server.hosts.append(address.hostname)
        if method == b"CONNECT":
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            _relay(self.request, address.port)
        else:
            _relay(self.request, address.port, head.replace(target, address.path.encode(), 1))


class _Socks(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(256)
        self.request.sendall(b"\5\0")
        request = self.request.recv(512)
        self.server.hosts.append(request[5:-2].decode())
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        _relay(self.request, int.from_bytes(request[-2:]))


@contextmanager
def proxy(scheme):
    """Yield the proxy's URL, and a list of the hosts that it has been asked for."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Socks if scheme == "socks5" else _Http) as server:
        server.hosts, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{scheme}://127.0.0.1:{server.server_address[1]}", server.hosts
        finally:
            server.shutdown()
