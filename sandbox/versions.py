"""Pins the versions of the sandbox's programs. Those that come from Debian follow the machine's release instead."""

import os

from sandbox.errors import SandboxError

ETCD = "3.4.16"
RUNC = "1.4.1"
CNI_PLUGINS = "1.3.0"
HELM = "4.2.0"
PROMETHEUS = "2.34.0"
PYTHON = "3.11.17"

_KUBERNETES = {"1.30": "1.30.3", "1.34": "1.34.3"}
_POSTGRES = {"14": "14.23", "15": "15.18", "16": "16.14", "17": "17.10", "18": "18.6"}
POSTGRES_IMAGE = _POSTGRES["17"]


def kubernetes() -> str:
    chosen = os.environ.get("KUBERNETES_VERSION") or "1.34"
    return _KUBERNETES.get(chosen, chosen)


def postgres() -> str:
    major = os.environ.get("POSTGRES_VERSION") or "17"
    if major not in _POSTGRES:
        raise SandboxError(f"POSTGRES_VERSION is {major!r}; choose one of {', '.join(_POSTGRES)}")
    return _POSTGRES[major]
