"""Gives the sandbox its own cgroup in each hierarchy. The node sees that cgroup as the root."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from sandbox.commands import run
from sandbox.errors import SandboxError

ROOT = Path("/sys/fs/cgroup")
_NEEDED = {"cpu", "memory", "pids"}
_CLONE_NEWCGROUP = 0x02000000
_LEAF = "daemons"


def is_v2() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def parents() -> list[Path]:
    """Return the directories in which the sandbox's cgroups are created."""
    own = _memberships()
    if is_v2():
        return [delegating_ancestor(ROOT, own[""])]
    return [
        mount_point / os.path.relpath(path, mounted_root)
        for controllers, path in own.items()
        for mounted_root, mount_point, options in _v1_mounts()
        if controllers.split(",")[0] in options
    ]


def delegating_ancestor(root: Path, own: str) -> Path:
    """Find the nearest ancestor that passes controllers down to its children.

    On cgroup v2, a cgroup that holds processes, as the caller's does, cannot do that.
    """
    for candidate in (Path(own), *Path(own).parents):
        group = root / candidate.relative_to("/")
        if set((group / "cgroup.subtree_control").read_text().split()) >= _NEEDED:
            return group
    raise SandboxError("no cgroup above this process delegates the cpu, memory and pids controllers")


def create(group: Path) -> None:
    for directory in (group, group / _LEAF):
        directory.mkdir()
        # A new cpuset is empty, and refuses processes until it is filled in.
        if not is_v2() and (directory / "cpuset.cpus").exists():
            for name in ("cpuset.cpus", "cpuset.mems"):
                (directory / name).write_text((directory.parent / name).read_text())


def join(groups: list[Path]) -> None:
    """Make the groups this process's cgroup root, and leave them free to have children."""
    for group in groups:
        (group / "cgroup.procs").write_text("0")
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWCGROUP):
        raise OSError(ctypes.get_errno(), "cannot make a cgroup namespace")
    for group in groups:
        (group / _LEAF / "cgroup.procs").write_text("0")
        if is_v2():
            controllers = (group / "cgroup.controllers").read_text().split()
            (group / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))


def remove(group: Path) -> None:
    for directory, _, _ in os.walk(group, topdown=False):
        Path(directory).rmdir()


def mount(*, v2: bool) -> None:
    """Mount the hierarchies on a fresh /sys, from inside the cgroup namespace."""
    if v2:
        run("mount", "-t", "cgroup2", "cgroup2", ROOT)
        return
    run("mount", "-t", "tmpfs", "tmpfs", ROOT)
    for controllers in filter(None, _memberships()):
        target = ROOT / controllers.removeprefix("name=")
        target.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        run("mount", "-t", "cgroup", "-o", options, "cgroup", target)
        if "," in controllers:
            for name in controllers.split(","):
                (ROOT / name).symlink_to(target)


def _memberships() -> dict[str, str]:
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return {controllers: path for _, controllers, path in (line.split(":", 2) for line in lines)}


def _v1_mounts() -> Iterator[tuple[str, Path, list[str]]]:
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        if fields[-3] == "cgroup" and Path(fields[4]).parent == ROOT:
            yield fields[3], Path(fields[4]), fields[-1].split(",")
