"""Unpacks earlier releases of Rota from the repository's history."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from sandbox.errors import SandboxError

# Both call themselves 0.1.0 and have no tag, so they are named by their commits.
FIRST_RELEASE = "980ecf2"
SECOND_RELEASE = "9581db9"

_ROOT = Path(__file__).parents[1]


def unpack(commit: str, directory: Path) -> Path:
    """Write the operator, the CRDs and the chart of that commit into the directory."""
    archive = subprocess.run(
        ["git", "archive", commit, "operator", "crds", "charts"], cwd=_ROOT, capture_output=True
    )
    if archive.returncode:
        raise SandboxError(f"an earlier release needs the full git history: {archive.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(directory, filter="data")
    return directory


def operator_settings(directory: Path) -> dict[str, Any]:
    """Return the arguments for `OperatorProcess` that run the release in this directory."""
    return {
        "command": (sys.executable, "-m", "rota"),
        "environment": {"PYTHONPATH": str(directory / "operator")},
    }
