"""Build the repository's own Dockerfile with buildah, on the sandbox's Python image."""

import json
import os
import ssl
from pathlib import Path

from sandbox import cache, images
from sandbox.commands import flags, run
from sandbox.errors import SandboxError
from sandbox.tools import Tools

NAME = "localhost/rota:sandbox"
_REPOSITORY = Path(__file__).parents[1]
# The compiler of the gate needs more than the 1,024 that buildah allows by default.
_OPEN_FILES = "nofile=4096:4096"
_CERTIFICATES = "/run/certificates.pem"
# This script runs in its own mount namespace, because buildah writes to /var/lib whatever its flags say. buildah
# also runs itself again with no variables, so only the loader's cache can lead it to the unpacked libraries.
_PRIVATELY = """
    mount -t tmpfs tmpfs /var/lib
    if [ "$LIBRARIES" ]; then
        mount -t tmpfs tmpfs /var/cache/ldconfig
        (IFS=:; /sbin/ldconfig -X -C /var/lib/ld.so.cache $LIBRARIES)
        mount --bind /var/lib/ld.so.cache /etc/ld.so.cache
    fi
    exec "$@"
"""


def build(tools: Tools, directory: Path) -> Path:
    """Write an archive of the working tree's image. Unchanged layers come from the cache."""
    base, archive = images.python(tools), directory / "rota.tar"
    store = cache.once(cache.root() / f"buildah-{base.parent.name}", lambda new: _prepare(tools, new, base))
    tools.progress("Building Rota's image")
    # Only one build runs at a time, because builds would overwrite each other's tag.
    with cache.locked(store):
        options = flags(build_arg=f"BASE={images.PYTHON}", isolation="chroot", network="host", tag=NAME)
        options += flags(ulimit=_OPEN_FILES)
        mounts = _pip_mounts(store)
        _buildah(tools, store, "build", "--layers", "--pull-never", *options, *mounts, _REPOSITORY)
        _buildah(tools, store, "push", NAME, f"docker-archive:{archive}:{NAME}")
    return archive


def _prepare(tools: Tools, store: Path, base: Path) -> None:
    # Only local archives pass through this store, and they carry no signature.
    (store / "policy.json").write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    _buildah(tools, store, "pull", f"docker-archive:{base}")


def _pip_mounts(store: Path) -> list[str]:
    """Give pip in the build this machine's index and authorities, and keep both out of the image."""
    settings = {"index-url": os.environ.get("PIP_INDEX_URL")}
    mounts = {store / "pip.conf": "/etc/pip.conf"}
    if bundle := os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile:
        settings["cert"], mounts[Path(bundle)] = _CERTIFICATES, _CERTIFICATES
    lines = [f"{name} = {value}\n" for name, value in settings.items() if value]
    (store / "pip.conf").touch(mode=0o600)  # The index's URL may hold a password.
    (store / "pip.conf").write_text("".join(["[global]\n", *lines]))
    return [f"--volume={source}:{target}:ro" for source, target in mounts.items()]


def _buildah(tools: Tools, store: Path, verb: str, *arguments: str | Path) -> None:
    storage = flags(root=store / "layers", runroot="/var/lib/run", storage_driver="overlay")
    policy = flags(signature_policy=store / "policy.json")
    buildah = [tools.path("buildah"), *storage, verb, *policy, *arguments]
    environment = os.environ | {"LIBRARIES": tools.libraries("buildah")}
    result = run("unshare", "--mount", "sh", "-ec", _PRIVATELY, "sh", *buildah, env=environment, check=False)
    if result.returncode:
        tail = [*result.stdout.splitlines()[-10:], *result.stderr.splitlines()[-20:]]
        raise SandboxError("\n".join([f"buildah {verb} failed; its output ends:", *tail]))
