"""Runs a real Prometheus with the chart's ServiceMonitor and PrometheusRule, as the Prometheus Operator would."""

import json
import re
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from sandbox.addresses import free_ports
from sandbox.client import Client, path_of
from sandbox.operator_process import metrics_token
from tests.support.waiting import eventually

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus:
    def __init__(self, address):
        self._address = address

    def query(self, expression):
        url = f"http://{self._address}/api/v1/query?{urlencode({'query': expression})}"
        with _DIRECT.open(url, timeout=30) as answer:
            return json.load(answer)["data"]["result"]

    def is_up(self):
        with suppress(OSError):
            return self.query("1")


@contextmanager
def scraping(box, directory, monitor, rules):
    (directory / "rules.json").write_text(json.dumps(rules["spec"]))
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["rules.json"],
        "scrape_configs": [_scrape_config(monitor, box.kubeconfig) | _access(monitor, box, directory)],
    }
    (directory / "prometheus.json").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [box.tool("prometheus"), "--config.file=prometheus.json", f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=directory) as process:
        try:
            eventually((prometheus := Prometheus(address)).is_up)
            yield prometheus
        finally:
            process.kill()


def _access(monitor, box, directory):
    (endpoint,) = monitor["spec"]["endpoints"]
    source = endpoint["tlsConfig"]["ca"]["configMap"]
    config_map = Client(box.kubeconfig).get(
        path_of("configmaps", monitor["metadata"]["namespace"], source["name"])
    )
    (directory / "ca.crt").write_text(config_map["data"][source["key"]])
    assert endpoint["bearerTokenFile"].endswith("serviceaccount/token")
    return {
        "scheme": endpoint["scheme"],
        "tls_config": {"ca_file": "ca.crt", "server_name": endpoint["tlsConfig"]["serverName"]},
        "bearer_token": metrics_token(box.kubeconfig),
    }


def _scrape_config(monitor, kubeconfig):
    (endpoint,) = monitor["spec"]["endpoints"]
    labels = monitor["spec"]["selector"]["matchLabels"]
    wanted = {f"service_label_{re.sub('[./]', '_', name)}": value for name, value in labels.items()}
    wanted["endpoint_port_name"] = endpoint["port"]
    copied = {"namespace": "namespace", "pod_name": "pod", "service_name": "job"}
    namespaces = {"names": [monitor["metadata"]["namespace"]]}
    return {
        "job_name": "service-monitor",
        "honor_labels": endpoint.get("honorLabels", False),
        "kubernetes_sd_configs": [
            {"role": "endpoints", "kubeconfig_file": str(kubeconfig), "namespaces": namespaces}
        ],
        "relabel_configs": [
            *(
                {"source_labels": [f"__meta_kubernetes_{name}"], "regex": value, "action": "keep"}
                for name, value in wanted.items()
            ),
            *(
                {"source_labels": [f"__meta_kubernetes_{name}"], "target_label": label}
                for name, label in copied.items()
            ),
        ],
    }
