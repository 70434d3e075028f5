"""Set up the node's new namespaces, so that nothing that the node does affects the host."""

import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from sandbox import addresses
from sandbox.commands import run
from sandbox.daemon import cgroups

# The kubelet overwrites these at start, and they belong to no namespace.
MACHINE_WIDE_SETTINGS = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)


def prepare(name: str, address: str) -> None:
    socket.sethostname(name)
    _mount_private_directories()
    _mask_settings()
    # The kubelet needs shared mounts. unshare has already cut their link to the host's.
    run("mount", "--make-rshared", "/")
    _make_network(address)


def power_off() -> None:
    """Kill every process of the node and empty its /run, as a power cut would. /var/lib keeps its content."""
    if Path("/proc/1/comm").read_text().strip() != "catatonit" or os.getppid() != 1:
        raise ValueError("only a node with a process namespace of its own can be powered off")
    while process_ids := _other_live_processes():
        for process_id in process_ids:
            with suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
        time.sleep(0.02)
    run("umount", "--lazy", "/run")
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")


def _other_live_processes() -> list[int]:
    process_ids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdecimal())
    return [process_id for process_id in process_ids if process_id not in (1, os.getpid())]


def _mount_private_directories() -> None:
    v2 = cgroups.is_v2()
    # Unmount these. If they were only covered, the kubelet would find the host's cgroups in the mount table.
    run("umount", "--lazy", "/sys")
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    cgroups.mount(v2=v2)
    for directory in ("/run", "/var/log", "/var/lib"):
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", directory)


def _mask_settings() -> None:
    for name in MACHINE_WIDE_SETTINGS:
        real, copy = Path("/proc/sys", name), Path("/run", name.replace("/", "."))
        copy.write_text(real.read_text())
        run("mount", "--bind", copy, real)


def _make_network(address: str) -> None:
    bridge = addresses.BRIDGE_NAME
    # The MAC address is fixed. Otherwise the bridge would use a pod's, and change it when that pod ends.
    script = f"""
        link set lo up
        link add {bridge} address 02:00:{socket.inet_aton(address).hex(":")} type bridge
        address add {address}/16 dev {bridge}
        link set {bridge} up
        route add {addresses.SERVICE_RANGE} dev {bridge}
    """
    run("ip", "-batch", "-", input=script)
