"""A sandbox leaves the machine as it found it, even when its owner is killed."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from sandbox import Sandbox, SandboxError
from sandbox.daemon import cgroups
from sandbox.daemon.isolation import MACHINE_WIDE_SETTINGS


def processes_in_cgroup(name):
    found = []
    for path in Path("/proc").glob("[0-9]*/cgroup"):
        with suppress(OSError):
            if name in path.read_text():
                found.append(path.parent)
    return found


def host_state():
    settings = [Path("/proc/sys", name).read_text() for name in MACHINE_WIDE_SETTINGS]
    return settings, Path("/proc/self/mounts").read_text(), sorted(Path("/sys/class/net").iterdir())


@pytest.mark.node
@pytest.mark.own_cluster
def test_nothing_outlives_a_killed_owner():
    before = host_state()
    command = [sys.executable, "-m", "sandbox"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as owner:
        try:
            kubeconfig = next(line for line in owner.stdout if "KUBECONFIG=" in line).split("=")[1]
            box = Sandbox.attach(Path(kubeconfig).parents[1])
            box.kubectl("run", "long-running", "--image=busybox:1.37", "--", "sleep", "600")
            box.kubectl("wait", "pod/long-running", "--for=condition=Ready", "--timeout=60s")
            name = box.directory.name
            assert processes_in_cgroup(f"{name}/kubepods")
            assert host_state() == before
        finally:
            owner.kill()

    deadline = time.monotonic() + 30
    while box.directory.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert processes_in_cgroup(name) == []
    assert not any((parent / name).exists() for parent in cgroups.parents())
    with pytest.raises(SandboxError, match="no sandbox is running"):
        Sandbox.attach(box.directory)
