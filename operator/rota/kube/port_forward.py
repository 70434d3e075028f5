"""Sends one HTTP request to a pod's port through the API server's port-forward. No local port is opened."""

import http.client
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp

from rota.kube.api import PODS, ApiError
from rota.kube.connection import Connection
from rota.model.custom_object import Name

_DATA_CHANNEL = b"\0"
# The first message on each channel holds only the port's number.
_PORT_BYTES = 2


class Answer(NamedTuple):
    status: int
    body: bytes


class _Received(io.BytesIO):
    """Lets `http.client` read a response that has already arrived, in place of a socket."""

    def makefile(self, *_: Any) -> io.BytesIO:
        return self


async def get(
    connection: Connection, pod: Name, port: int, target: str, headers: Mapping[str, str]
) -> Answer:
    """Send a GET for this path and query. Raises ApiError if the pod cannot be reached."""
    lines = [f"GET {target} HTTP/1.1", "Host: rota", "Connection: close"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    received = bytearray()
    try:
        async with connection.session.ws_connect(
            f"{connection.server}{PODS.path(pod)}/portforward",
            params={"ports": port},
            protocols=["v4.channel.k8s.io"],
            timeout=aiohttp.ClientWSTimeout(ws_receive=90),
        ) as tunnel:
            await tunnel.send_bytes(_DATA_CHANNEL + "\r\n".join([*lines, "", ""]).encode())
            async for message in tunnel:
                if message.type is aiohttp.WSMsgType.BINARY and message.data.startswith(_DATA_CHANNEL):
                    received += message.data[1:]
        response = http.client.HTTPResponse(_Received(received[_PORT_BYTES:]))  # type: ignore[arg-type]
        response.begin()
        return Answer(response.status, response.read())
    except (aiohttp.ClientError, OSError, http.client.HTTPException) as error:
        raise ApiError(0, f"no answer from the pod {pod.name}: {str(error) or 'timed out'}") from error
