"""Runs Helm without any of the user's own configuration."""

import json
import os
from pathlib import Path

import yaml

from sandbox.commands import run
from sandbox.tools import Tools

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/rota"


class Helm:
    def __init__(self, home, kubeconfig=os.devnull):
        self._program = Tools.from_environment(print).path("helm")
        self._environment = {"HOME": str(home), "KUBECONFIG": str(kubeconfig)}

    def __call__(self, *arguments, values=None, check=True):
        given = () if values is None else ("--values", "-")
        return run(
            self._program, *arguments, *given, input=json.dumps(values), env=self._environment, check=check
        )

    def render(self, *arguments, **values):
        """Render the chart, and return its objects by kind, name and namespace."""
        command = ("template", "rota", CHART, "--namespace=rota-system", *arguments)
        found = {}
        for body in filter(None, yaml.load_all(self(*command, values=values).stdout, yaml.CSafeLoader)):
            found[body["kind"], body["metadata"]["name"], body["metadata"].get("namespace")] = body
        return Rendered(found)


class Rendered(dict):
    def only(self, kind, name="rota"):
        (body,) = (body for key, body in self.items() if key[:2] == (kind, name))
        return body

    def all(self, *kinds):
        return [body for key, body in self.items() if key[0] in kinds]

    def variables(self):
        (container,) = self.only("Deployment")["spec"]["template"]["spec"]["containers"]
        return {
            variable["name"]: variable.get("value", variable.get("valueFrom"))
            for variable in container["env"]
        }
