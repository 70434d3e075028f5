"""Tests what `make sandbox` says when it cannot start."""

import subprocess
import sys
from pathlib import Path

# Root is given up after the imports, as another user may not be able to read this Python.
AS_A_USER = """
import locale, os
from sandbox.__main__ import main
if os.geteuid() == 0:
    os.setuid(65534)
main()
"""


def test_without_root_one_line_offers_both_ways_round():
    command = [sys.executable, "-c", AS_A_USER]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert all(part in line for part in ("needs root", "sudo", "make demo CONTEXT=name"))
