"""Where the SDK finds the operator and the pod's files. The settings are read once, at import."""

import os
from pathlib import Path

_DIRECTORY = Path(os.environ.get("ROTA_SDK_DIRECTORY", "/var/run/rota"))

STOP_FILE = _DIRECTORY / "stop"
TOKEN_FILE = _DIRECTORY / "token"
SERVER_FILE = _DIRECTORY / "server"
AUTHORITY_FILE = _DIRECTORY / "ca.crt"
TERMINATION_LOG = Path(os.environ.get("ROTA_SDK_TERMINATION_LOG", "/dev/termination-log"))
# The kubelet shares 12 KiB between the messages of a pod's containers, and reads at most 4 KiB of each.
TERMINATION_MESSAGE_BYTES = int(os.environ.get("ROTA_TERMINATION_MESSAGE_BYTES", "4096"))
# An operator that has a TLS port names it in a file. The variable is for clients that do not speak TLS.
USES_TLS = SERVER_FILE.exists()
REPORT_URL = f"{SERVER_FILE.read_text()}/api/v1/report" if USES_TLS else os.environ.get("ROTA_REPORT_URL", "")
# The time limit for the job's clean-up, and then again for the last reports. Twice the default fits within a
# pod's default grace period.
EXIT_TIMEOUT = float(os.environ.get("ROTA_SDK_EXIT_TIMEOUT", "5"))
