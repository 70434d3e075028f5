"""Installs the chart in a sandbox, and inspects the release."""

import json

from sandbox.client import Client, RefusedError, path_of
from tests.chart.helm import CHART, Helm
from tests.support.database import ChartDatabase
from tests.support.objects import core
from tests.support.waiting import eventually


class Release:
    def __init__(self, box, directory, namespace, **values):
        self.box, self.namespace, self._directory = box, namespace, directory
        self._helm, self._client = Helm(directory, box.kubeconfig), Client(box.kubeconfig)
        self.image = box.ensure_rota_image()
        repository, _, tag = self.image.rpartition(":")
        self._values = {"image": {"repository": repository, "tag": tag}, **values}
        self.installed = False
        self.db = ChartDatabase(self.kubectl)
        home = core("Namespace", namespace)
        home["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
        self._client.apply(home)

    def helm(self, *arguments, **options):
        return self._helm(*arguments, "--namespace", self.namespace, **options)

    def kubectl(self, *arguments, **options):
        return self.box.kubectl("--namespace", self.namespace, *arguments, **options)

    def install(self, chart=CHART, **values):
        """Install or upgrade the release, and wait until only new replicas are left and one of them leads."""
        self._upgrade(chart, values)
        self.installed = True
        self.wait_for_leader()

    def refusal(self, **values):
        """Try an upgrade that must fail, and return what Helm has printed."""
        result = self._upgrade(CHART, values, check=False)
        assert result.returncode
        return result.stdout + result.stderr

    def _upgrade(self, chart, values, **options):
        command = ("upgrade", "--install", "rota", chart, "--wait", "--timeout=4m")
        return self.helm(*command, values=self._values | values, **options)

    def backup(self, *arguments, **options):
        return self.kubectl("exec", "deployment/rota-backup", "--", "rota-backup", *arguments, **options)

    def uninstall(self):
        self.helm("uninstall", "rota", "--wait")
        self.installed = False
        eventually(lambda: not self.pods("operator") + self.pods("postgresql"))

    def wait_for_leader(self):
        def settled():
            pods = self.pods("operator")
            leaving = any("deletionTimestamp" in pod["metadata"] for pod in pods)
            return not leaving and sum(map(self._leads, pods)) == 1

        eventually(settled, describe=self.describe)

    def pods(self, component):
        selector = f"app.kubernetes.io/component={component}"
        return self._client.get(f"{path_of('pods', self.namespace)}?labelSelector={selector}")["items"]

    def fetch(self, pod, path):
        ports = pod["spec"]["containers"][0]["ports"]
        (port,) = (port["containerPort"] for port in ports if port["name"] == "http")
        proxy = path_of("pods", self.namespace, f"{pod['metadata']['name']}:{port}/proxy")
        return self._client.send("GET", proxy + path).decode()

    def log(self):
        return self.kubectl(
            "logs", "-l", "app.kubernetes.io/component=operator", "--tail=-1", check=False
        ).stdout

    def describe(self):
        return self.kubectl("get", "pods").stdout + self.log()[-3000:]

    def _leads(self, pod):
        try:
            return json.loads(self.fetch(pod, "/api/v1/scheduler"))["leading"]
        except RefusedError:
            return False
