"""Gives the user a kubectl and a kubeconfig for a sandbox that root has started."""

import os
import shutil
from pathlib import Path

from sandbox import Sandbox


def hand_over(box: Sandbox, kubeconfig: Path) -> Path:
    """Copy kubectl and the kubeconfig to where the user who ran sudo can reach them."""
    directory = box.directory / "client"
    directory.mkdir(mode=0o700)
    copies = [shutil.copy(box.tool("kubectl"), directory), shutil.copy(kubeconfig, directory / "kubeconfig")]
    if os.geteuid() == 0 and (user := os.environ.get("SUDO_UID")):
        for path in (*copies, directory):
            shutil.chown(path, int(user))
    return directory
