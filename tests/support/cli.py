"""Calls `rota` inside the test's process, because starting a new process takes a second."""

import json
import os
import shlex

from typer.testing import CliRunner

from rota.cli import app


class Cli:
    def __init__(self, **environment):
        self.environment = {name: None for name in os.environ if name.startswith("ROTA_")} | environment

    def __call__(self, line, *, exits=0, input=None):
        # `color` keeps the escape sequences that a terminal would receive, and NO_COLOR leaves out Rota's own.
        environment = self.environment | {"NO_COLOR": "1"}
        result = CliRunner().invoke(
            app, shlex.split(line), env=environment, input=input, catch_exceptions=False, color=True
        )
        print(f"$ rota {line}\n{result.output}")
        assert exits in (None, result.exit_code), result.output
        return result

    def json(self, line):
        return json.loads(self(f"{line} -o json").stdout)

    def rows(self, line):
        """Run a command that prints a table, and return its rows split at spaces, without the headings."""
        return [row.split() for row in self(line).stdout.splitlines()[1:]]
