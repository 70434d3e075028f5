"""Run a short command to its end."""

import shlex
import subprocess
from pathlib import Path
from typing import Any

from sandbox.errors import SandboxError


def run(*command: str | Path, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
    """Run the command and capture its output. Unlike CalledProcessError, a failure includes that output."""
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if check and result.returncode:
        shown = shlex.join([Path(command[0]).name, *map(str, command[1:])])
        raise SandboxError(f"{shown} exited with {result.returncode}: {result.stderr.strip()}")
    return result


def flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
