"""Copies the version from pyproject.toml into the files that cannot read it from there."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Each pattern matches the text before a copy of the version.
_COPIES = {
    "sdk/pyproject.toml": r'^version = "',
    "charts/rota/Chart.yaml": r'^version: |^appVersion: "',
    "Dockerfile": r'org\.opencontainers\.image\.version="',
}


def project_version() -> str:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return str(project["version"])


def files_with_version(version: str) -> dict[str, str]:
    files = {}
    for name, lead in _COPIES.items():
        text = (ROOT / name).read_text(encoding="utf-8")
        files[name] = re.sub(rf'({lead})[^"\s]+', rf"\g<1>{version}", text, flags=re.MULTILINE)
    return files
