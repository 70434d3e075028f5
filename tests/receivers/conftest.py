import asyncio
import socket
from datetime import datetime
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from rota.receivers import Notification, Receivers


@pytest.fixture
def notification():
    return Notification(
        id="n-1",
        event="Failed",
        time=datetime.fromisoformat("2027-01-04T03:30:00+01:00"),
        namespace="billing",
        kind="Job",
        name="report",
        data={"run": "report-7", "exitCode": 3, "outputs": {"ROWS": 12}, "logTail": "start\nżółć failed\n"},
    )


@pytest.fixture
async def make_receiver(tmp_path):
    made = []

    def make(**definition):
        path = tmp_path / "receivers.yaml"
        path.write_text(yaml.safe_dump({"oncall": {"namespaces": ["*"], "details": True} | definition}))
        made.append(Receivers(path)["oncall"])
        return made[-1]

    yield make
    for receiver in made:
        await receiver.close()


@pytest.fixture
async def site():
    """Start an HTTP server that answers each path with its status in `statuses`, and never answers /hang."""
    site = SimpleNamespace(requests=[], statuses={}, wake=asyncio.Event())

    async def handle(request):
        site.requests.append(
            SimpleNamespace(path=request.path, headers=request.headers, body=await request.read())
        )
        if request.path == "/hang":
            await site.wake.wait()
        return web.Response(status=site.statuses.get(request.path, 200), headers={"Location": "/moved"})

    async with RawTestServer(handle, host="127.0.0.1") as server:
        site.address = f"127.0.0.1:{server.port}"
        yield site
        site.wake.set()


@pytest.fixture
def refusing_address():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{port.getsockname()[1]}"
