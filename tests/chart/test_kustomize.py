"""Builds the Kustomize configuration of docs/gitops.md with kubectl's own Kustomize."""

import json
import re

import yaml

from sandbox import commands
from sandbox.tools import Tools
from tests.chart.helm import ROOT
from tests.support.objects import container, core, job, resource, run, schedule


def test_a_prefix_reaches_every_reference(tmp_path):
    main = container("true", envFrom=[{"configMapRef": {"name": "the-values"}}])
    pod = {"containers": [main], "serviceAccountName": "the-account"}
    task = {"name": "load", "jobName": "the-job", "check": {"jobName": "the-job"}}
    bodies = [
        core("ConfigMap", "the-values"),
        core("ServiceAccount", "the-account"),
        resource("JobCalendar", "the-days", {}),
        job(
            "the-job",
            pod=pod,
            calendars=["the-days"],
            allowedServiceAccounts=["the-account"],
            notify=[{"jobName": "the-job"}],
        ),
        schedule("daily", "the-job", calendars=["the-days"]),
        run("once", "the-job", serviceAccountName="the-account"),
        resource("JobFlow", "the-flow", {"configMapName": "the-values", "tasks": [task]}),
        resource("JobSchedule", "nightly", {"flowName": "the-flow"}),
        resource("JobFlowRun", "cycle", {"flowName": "the-flow"}),
    ]
    references = re.search(r"^nameReference:[^`]*", (ROOT / "docs/gitops.md").read_text(), re.MULTILINE)[0]
    kustomization = {
        "namePrefix": "prod-",
        "resources": ["objects.yaml"],
        "configurations": ["rota-references.yaml"],
        "images": [{"name": "busybox", "newTag": "newer"}],
    }
    (tmp_path / "objects.yaml").write_text(yaml.safe_dump_all(bodies))
    (tmp_path / "rota-references.yaml").write_text(references)
    (tmp_path / "kustomization.yaml").write_text(json.dumps(kustomization))

    built = commands.run(Tools.from_environment(print).path("kubectl"), "kustomize", tmp_path).stdout

    assert built.count("prod-the-") == built.count("the-") == json.dumps(bodies).count("the-")
    assert "busybox:newer" in built
