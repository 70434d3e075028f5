"""The chart, as the release workflow packages it, installs the published image over an earlier release."""

import os
import subprocess

import pytest
import yaml

from generators.version import project_version
from sandbox import releases
from sandbox.tools import Tools
from tests.chart.helm import ROOT, Helm

REPOSITORY = "registry.example.com/example/rota"


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chart")
    helm_directory = Tools.from_environment(print).path("helm").parent
    environment = {"PATH": f"{helm_directory}:{os.environ['PATH']}", "HOME": str(directory)}
    command = [ROOT / ".github/scripts/package-chart", REPOSITORY, project_version(), directory]
    subprocess.run(command, env=environment, check=True)
    return workloads(directory / f"rota-{project_version()}.tgz", directory)


def workloads(chart, home):
    """Render the chart, and return the specs of its Deployments and StatefulSets by name."""
    manifests = Helm(home)("template", "rota", chart, "--namespace=rota-system").stdout
    bodies = filter(None, yaml.load_all(manifests, yaml.CSafeLoader))
    return {
        body["metadata"]["name"]: body["spec"]
        for body in bodies
        if body["kind"] in ("Deployment", "StatefulSet")
    }


def image_of(workload):
    return workload["template"]["spec"]["containers"][0]["image"]


def test_it_names_the_published_image_and_leaves_that_of_postgresql(packaged, tmp_path):
    in_clone = workloads(ROOT / "charts/rota", tmp_path)
    assert image_of(packaged["rota"]) == f"{REPOSITORY}:{project_version()}"
    assert image_of(packaged["rota-postgresql"]) == image_of(in_clone["rota-postgresql"])


@pytest.mark.parametrize("release", [releases.FIRST_RELEASE, releases.SECOND_RELEASE])
def test_a_new_version_changes_no_field_that_kubernetes_holds_immutable(packaged, release, tmp_path):
    """A label with the version in one of these fields would make every upgrade fail."""
    earlier = workloads(releases.unpack(release, tmp_path) / "charts/rota", tmp_path)
    for name in ("rota", "rota-postgresql"):
        for field in ("selector", "volumeClaimTemplates"):
            assert packaged[name].get(field) == earlier[name].get(field), (name, field)
