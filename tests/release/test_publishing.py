"""Runs the scripts of the release workflow, and checks the copies of the version."""

import os
import subprocess
import tomllib

import pytest
import yaml

from generators.version import files_with_version, project_version
from tests.chart.helm import ROOT

SETTINGS = {
    "GITHUB_REF_NAME": f"v{project_version()}",
    "GITHUB_REPOSITORY_OWNER": "Example",
    "REGISTRY": "registry.example.com",
    "HAS_REGISTRY_LOGIN": "true",
}


def plan_release(**changes):
    environment = {"PATH": os.environ["PATH"]} | SETTINGS | changes
    return subprocess.run(
        [ROOT / ".github/scripts/plan-release"], env=environment, capture_output=True, text=True
    )


def test_a_new_version_reaches_the_sdk_the_chart_and_the_image():
    files = files_with_version("9.8.7")
    chart = yaml.safe_load(files["charts/rota/Chart.yaml"])
    assert chart["version"] == "9.8.7"
    assert chart["appVersion"] == "9.8.7"
    assert tomllib.loads(files["sdk/pyproject.toml"])["project"]["version"] == "9.8.7"
    assert 'org.opencontainers.image.version="9.8.7"' in files["Dockerfile"]


@pytest.mark.parametrize(("given", "path"), [("", "example"), ("team/tools", "team/tools")])
def test_the_names_to_publish_under_follow_from_the_repository(given, path):
    assert plan_release(REGISTRY_PATH=given).stdout.splitlines() == [
        f"version={project_version()}",
        f"image=registry.example.com/{path}/rota",
        f"charts=oci://registry.example.com/{path}/charts",
    ]


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"GITHUB_REF_NAME": "v0.1.0"}, f"Tag v{project_version()}"),
        ({"REGISTRY": ""}, "Set the repository variable REGISTRY"),
        ({"REGISTRY": "https://registry.example.com"}, "without a scheme"),
        ({"HAS_REGISTRY_LOGIN": "false"}, "Set the secrets"),
    ],
)
def test_a_wrong_tag_or_a_missing_setting_is_refused(change, advice):
    result = plan_release(**change)
    assert result.returncode == 1
    assert advice in result.stderr
    assert result.stdout == ""
