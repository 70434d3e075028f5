"""Installs and runs a real OpenID provider, the npm package oidc-provider."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from sandbox import cache, commands

_FILES = [Path(__file__).with_name(name) for name in ("package.json", "package-lock.json", "server.js")]


def _install(directory):
    for file in _FILES:
        shutil.copy(file, directory)
    commands.run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=directory)


@contextmanager
def running_provider(redirect_uri, groups_by_user):
    """Yield the issuer's URL. Call this from the host's network."""
    directory = cache.once(cache.root() / f"oidc-provider-{cache.fingerprint(*_FILES)}", _install)
    command = ["node", directory / "server.js", redirect_uri, json.dumps(groups_by_user)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.split()[1] for line in process.stdout if line.startswith("issuer "))
        finally:
            process.kill()
