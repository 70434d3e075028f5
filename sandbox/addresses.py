"""Defines the sandbox's addresses. All except loopback exist only in its own network namespace."""

import random
import socket
from contextlib import ExitStack, suppress
from typing import NamedTuple

LOOPBACK = "127.0.0.1"
NODE_NAME = "sandbox"
BRIDGE_NAME = "cni0"
BRIDGE = "10.244.0.1"
POD_RANGE = "10.244.0.0/16"
# Each extra node takes the block 10.244.N.0/24 for itself and its pods. The first node's pods stay below these.
EXTRA_NODE_BLOCKS = range(200, 250)
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE = "10.96.0.1"
DOMAIN = "cluster.local"


class NodeAddresses(NamedTuple):
    name: str
    address: str
    first_pod: str
    last_pod: str


FIRST_NODE = NodeAddresses(NODE_NAME, BRIDGE, "10.244.0.2", f"10.244.{EXTRA_NODE_BLOCKS.start - 1}.254")


def of_extra_node(block: int) -> NodeAddresses:
    prefix = f"10.244.{block}"
    return NodeAddresses(f"{NODE_NAME}-{block}", f"{prefix}.1", f"{prefix}.2", f"{prefix}.254")


def free_ports(count: int) -> list[int]:
    # Stay below the ephemeral range, where an outgoing connection could take the port of a stopped server.
    ports: list[int] = []
    with ExitStack() as held:
        while len(ports) < count:
            port = random.SystemRandom().randrange(15000, 30000)
            with suppress(OSError):
                held.enter_context(socket.socket()).bind((LOOPBACK, port))
                ports.append(port)
    return ports
