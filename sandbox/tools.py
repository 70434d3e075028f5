"""Finds the programs that the sandbox runs, and downloads each one when it is first needed."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from sandbox import cache, conda, debian, versions
from sandbox.errors import SandboxError
from sandbox.runtime import SYSTEM_PATH

_NODE_PACKAGES = {
    "containerd": "containerd",
    "ctr": "containerd",
    "busybox": "busybox-static",
    "catatonit": "catatonit",
    "nft": "nftables",
    "ip": "iproute2",
}
_EXTRA_PACKAGES = {"buildah": "buildah", "promtool": "prometheus", "pgbouncer": "pgbouncer"}
_POSTGRES_PROGRAMS = {"postgres", "initdb", "psql", "pg_dump", "pg_restore", "pg_isready", "pg_basebackup"}


@dataclass(frozen=True)
class Tools:
    kubernetes_version: str
    postgres_version: str
    progress: cache.Progress = cache.silent

    @classmethod
    def from_environment(cls, progress: cache.Progress = cache.silent) -> "Tools":
        return cls(versions.kubernetes(), versions.postgres(), progress)

    def path(self, name: str) -> Path:
        if name in _NODE_PACKAGES | _EXTRA_PACKAGES:
            return self._system_program(name)
        if name in _POSTGRES_PROGRAMS:
            root = cache.public_root() if os.geteuid() == 0 else cache.root()
            return self._conda("postgresql", self.postgres_version, root) / "bin" / name
        packages = {
            "kube-apiserver": ("kubernetes-server", self.kubernetes_version),
            "kube-controller-manager": ("kubernetes-server", self.kubernetes_version),
            "kube-scheduler": ("kubernetes-server", self.kubernetes_version),
            "kubelet": ("kubernetes-node", self.kubernetes_version),
            "kube-proxy": ("kubernetes-node", self.kubernetes_version),
            "kubectl": ("kubernetes-client", self.kubernetes_version),
            "etcd": ("etcd", versions.ETCD),
            "runc": ("runc", versions.RUNC),
            "helm": ("kubernetes-helm", versions.HELM),
            "prometheus": ("prometheus", versions.PROMETHEUS),
        }
        if name == "openssl":  # PostgreSQL depends on it, so it needs no download of its own.
            return self.path("postgres").with_name(name)
        if name not in packages:
            raise SandboxError(f"the sandbox has no tool named {name!r}")
        return self._conda(*packages[name], cache.root()) / "bin" / name

    def cni_plugins(self) -> Path:
        return self._conda("cni-plugins", versions.CNI_PLUGINS, cache.root()) / "lib" / "cni"

    def node_environment(self) -> dict[str, str]:
        """Return the variables with which the node's programs find each other and their libraries."""
        directories = dict.fromkeys(str(self.path(name).parent) for name in ("runc", *_NODE_PACKAGES))
        environment = {"PATH": ":".join([*directories, SYSTEM_PATH])}
        if libraries := self.libraries("containerd"):
            environment["LD_LIBRARY_PATH"] = libraries
        return environment

    def libraries(self, name: str) -> str:
        """Return the search path of the libraries that were unpacked with one of Debian's programs."""
        return debian.library_path(self._debian(name)) if debian.available() else ""

    def _conda(self, package: str, version: str, root: Path) -> Path:
        return conda.environment(root / f"{package}-{version}", [f"{package} =={version}"], self.progress)

    def _debian(self, name: str) -> Path:
        """Return the directory tree that holds a program. The node's programs share one tree and one download."""
        packages = sorted(set(_NODE_PACKAGES.values())) if name in _NODE_PACKAGES else [_EXTRA_PACKAGES[name]]

        def fill(target: Path) -> None:
            self.progress(f"Downloading {', '.join(packages)} (once)")
            debian.unpack(target, packages)
            if name in _EXTRA_PACKAGES:
                debian.write_launcher(target, name)

        return cache.once(cache.root() / f"debian-{'+'.join(packages)}", fill)

    def _system_program(self, name: str) -> Path:
        search = _host_path()
        if debian.available():
            search = ":".join(str(self._debian(name) / part) for part in debian.PROGRAM_DIRECTORIES)
        if found := shutil.which(name, path=search):
            return Path(found)
        raise SandboxError(f"the sandbox needs {name}, and cannot fetch it without apt: install it")


def packages_to_install() -> list[str]:
    """Return the packages that the node needs and that the sandbox cannot download on this machine."""
    needed = dict.fromkeys(("unshare", "nsenter", "mount"), "util-linux")
    if not debian.available():
        needed |= _NODE_PACKAGES
    return sorted({package for name, package in needed.items() if not shutil.which(name, path=_host_path())})


def _host_path() -> str:
    return f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}"
