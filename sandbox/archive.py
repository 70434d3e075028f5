"""Pack a directory as an image of one layer, in the format of `docker save`."""

import hashlib
import json
import platform
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def write(archive: Path, root: Path, *, tags: Sequence[str], settings: Mapping[str, object]) -> None:
    """Write the archive. `settings` is the `config` object of an OCI image, with Cmd, Env and so on."""
    with TemporaryDirectory(dir=archive.parent) as scratch:
        parts = Path(scratch)
        _pack(root, parts / "layer.tar")
        with (parts / "layer.tar").open("rb") as layer:
            digest = hashlib.file_digest(layer, "sha256").hexdigest()
        config = {
            "architecture": _ARCHITECTURES[platform.machine()],
            "os": "linux",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
            "history": [{"created_by": "sandbox"}],  # buildah's layer cache compares histories.
        }
        manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
        (parts / "config.json").write_text(json.dumps(config))
        (parts / "manifest.json").write_text(json.dumps(manifest))
        _pack(parts, archive)


def _pack(directory: Path, archive: Path) -> None:
    with tarfile.open(archive, "w") as tar:
        for entry in sorted(directory.iterdir()):
            tar.add(entry, entry.name)
