"""Unpacks programs from the machine's apt sources into the cache, without installing them."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sandbox.errors import SandboxError

PROGRAM_DIRECTORIES = ("launchers", "usr/bin", "usr/sbin", "bin", "sbin")


def available() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg"))


def unpack(target: Path, packages: Sequence[str]) -> None:
    """Unpack the packages, and the libraries they need that this machine lacks."""
    lists, debs = target / "apt" / "lists", target / "apt" / "debs"
    (lists / "partial").mkdir(parents=True)
    debs.mkdir()
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(_private_config(lists, debs))
        config.flush()
        apt = ["apt-get", "-q", "-c", config.name]
        # One broken third-party source fails the update; the download shows whether that mattered.
        subprocess.run([*apt, "update"], capture_output=True, check=False)
        plan = _run([*apt, "install", "--simulate", "--no-install-recommends", *packages], debs)
        libraries = re.findall(r"^Inst (lib\S+) \(", plan, re.MULTILINE)
        _run([*apt, "download", *packages, *libraries], debs)
    for deb in sorted(debs.glob("*.deb")):
        _run(["dpkg", "-x", str(deb), str(target)], debs)
    shutil.rmtree(debs)


def library_path(tree: Path) -> str:
    return ":".join(map(str, [*tree.glob("usr/lib/*-linux-*"), *tree.glob("lib/*-linux-*")]))


def write_launcher(tree: Path, name: str) -> None:
    """Write a script that runs the program with its unpacked libraries, whatever the caller's variables."""
    launcher = tree / "launchers" / name
    launcher.parent.mkdir()
    libraries, program = (
        shlex.quote(library_path(tree)),
        shlex.quote(str(next(tree.glob(f"usr/*bin/{name}")))),
    )
    launcher.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {program} "$@"\n')
    launcher.chmod(0o755)


def _private_config(lists: Path, debs: Path) -> str:
    # The hooks are cleared because they write to the machine's own caches.
    return f"""
        Dir::State::Lists "{lists}";
        Dir::Cache "{debs}";
        Debug::NoLocking "true";
        Acquire::Languages "none";
        #clear APT::Update::Pre-Invoke;
        #clear APT::Update::Post-Invoke;
        #clear APT::Update::Post-Invoke-Success;
    """.replace("        ", "")


def _run(command: list[str], directory: Path) -> str:
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if result.returncode:
        reason = " ".join(result.stderr.strip().splitlines()[-2:])
        raise SandboxError(f"cannot fetch Debian's packages with {command[0]}: {reason}")
    return result.stdout
