r"""Tests the AMQP receiver against Debian's RabbitMQ, which the tests start on loopback.

To install RabbitMQ without starting its service:

    printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends rabbitmq-server

Debian's container images already have that policy-rc.d. Elsewhere, remove it afterwards.
Without RabbitMQ these tests are skipped, or fail if CI is set.
"""

import asyncio
import json
import os
import signal
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import aio_pika
import pytest

from rota.receivers import DeliveryError
from sandbox.addresses import free_ports

# Debian's wrapper in /usr/sbin would switch to the system's user and directories.
RABBITMQ = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")


@contextmanager
def serving(command, *, port, environment, log):
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=environment, cwd=log.parent, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while True:
            assert process.poll() is None, log.read_text()
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def broker_port(tmp_path_factory):
    if not RABBITMQ.exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("RabbitMQ is missing: install Debian's rabbitmq-server")
    home = tmp_path_factory.mktemp("rabbitmq")
    port, epmd_port, node_port = free_ports(3)
    (home / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n")
    environment = {
        "PATH": os.defpath,
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(epmd_port),
        "RABBITMQ_NODENAME": "rota@localhost",
        "RABBITMQ_DIST_PORT": str(node_port),
        "RABBITMQ_CONF_ENV_FILE": str(home / "rabbitmq-env.conf"),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "log"),
        # These settings also apply to the short-lived node that RabbitMQ starts to check for epmd.
        "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
    }
    with (
        serving(["epmd"], port=epmd_port, environment=environment, log=home / "epmd.log"),
        serving([RABBITMQ], port=port, environment=environment, log=home / "rabbitmq.log"),
    ):
        yield port


@pytest.fixture
def url(broker_port):
    return f"amqp://guest:guest@127.0.0.1:{broker_port}/"


@pytest.fixture
async def channel(url):
    async with await aio_pika.connect(url) as connection:
        yield await connection.channel()


@pytest.fixture
async def queue(channel):
    return await channel.declare_queue(uuid.uuid4().hex, durable=True)


@pytest.fixture
async def link(broker_port):
    """Start a proxy to the broker. A test can cut its current connections, or make them discard what is sent."""
    link = SimpleNamespace(writers=[], silenced=set())

    async def relay(reader, writer):
        link.writers.append(writer)
        with suppress(ConnectionError):
            while chunk := await reader.read(65536):
                if writer not in link.silenced:
                    writer.write(chunk)
        writer.close()

    async def connect(reader, writer):
        broker_reader, broker_writer = await asyncio.open_connection("127.0.0.1", broker_port)
        await asyncio.gather(relay(reader, broker_writer), relay(broker_reader, writer))

    async with await asyncio.start_server(connect, "127.0.0.1", 0) as server:
        link.url = f"amqp://guest:guest@127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        yield link


async def test_a_persistent_cloud_event_reaches_the_bound_queue(make_receiver, url, queue, notification):
    await queue.bind("amq.topic", "rota.#")
    receiver = make_receiver(amqp={"url": url, "exchange": "amq.topic", "routingKey": "rota.results"})

    await receiver.deliver(notification)

    message = await queue.get()
    assert (message.delivery_mode, message.message_id) == (aio_pika.DeliveryMode.PERSISTENT, "n-1")
    assert message.content_type == "application/cloudevents+json"
    event = json.loads(message.body)
    assert event["type"] == "dev.rota.job.failed"
    assert event["data"].items() >= notification.data.items()


async def test_concurrent_deliveries_share_one_connection(link, make_receiver, queue, notification):
    receiver = make_receiver(amqp={"url": link.url, "routingKey": queue.name})
    await asyncio.gather(*(receiver.deliver(replace(notification, id=str(n))) for n in range(50)))
    assert {(await queue.get()).message_id for _ in range(50)} == {str(n) for n in range(50)}
    assert len(link.writers) == 2


async def test_it_fails_until_the_exchange_and_a_queue_exist(
    make_receiver, url, channel, queue, notification
):
    receiver = make_receiver(amqp={"url": url, "exchange": "late"})
    with pytest.raises(DeliveryError, match="no such exchange"):
        await receiver.deliver(notification)
    await channel.declare_exchange("late", "fanout")
    with pytest.raises(DeliveryError, match="no queue"):
        await receiver.deliver(notification)
    await queue.bind("late")
    await receiver.deliver(notification)
    assert (await queue.get()).message_id == "n-1"


async def test_a_full_queue_is_a_failure(make_receiver, url, channel, notification):
    await channel.declare_queue("full", arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    receiver = make_receiver(amqp={"url": url, "routingKey": "full"})
    await receiver.deliver(notification)
    with pytest.raises(DeliveryError, match="rejected"):
        await receiver.deliver(notification)


async def test_a_wrong_password_is_not_repeated(make_receiver, url, notification, caplog):
    receiver = make_receiver(amqp={"url": url.replace(":guest", ":hunter2"), "routingKey": "any"})
    with pytest.raises(DeliveryError, match="Authentication") as raised:
        await receiver.deliver(notification)
    assert "hunter2" not in str(raised.value) + caplog.text


async def test_an_absent_broker_is_a_failure(make_receiver, refusing_address, notification):
    receiver = make_receiver(amqp={"url": f"amqp://{refusing_address}", "routingKey": "any"})
    with pytest.raises(DeliveryError, match="Connection refused"):
        await receiver.deliver(notification)


@pytest.mark.parametrize("fault", ["cut", "silent"])
async def test_a_lost_connection_costs_at_most_one_try(link, make_receiver, queue, notification, fault):
    receiver = make_receiver(amqp={"url": link.url, "routingKey": queue.name})
    await receiver.deliver(notification)
    for writer in link.writers:
        if fault == "cut":
            writer.close()
        else:
            link.silenced.add(writer)
    receiver.timeout = 0.2
    with suppress(DeliveryError):
        await receiver.deliver(notification)

    receiver.timeout = 10
    await receiver.deliver(replace(notification, id="after"))

    arrived = [message.message_id for _ in range(3) if (message := await queue.get(fail=False))]
    assert arrived[-1] == "after"
