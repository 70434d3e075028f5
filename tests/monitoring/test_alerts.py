"""Tests the alert rules with promtool."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from sandbox.tools import Tools

ROOT = Path(__file__).parents[2]
RULES = sorted((ROOT / "charts/rota/files/alerts").iterdir())
CASES = Path(__file__).parent / "alerts"


def alerts_in(path):
    return {rule["alert"] for group in yaml.safe_load(path.read_text())["groups"] for rule in group["rules"]}


@pytest.mark.parametrize("rules", RULES, ids=lambda path: path.stem)
def test_each_alert_fires_when_it_should(rules):
    promtool = Tools.from_environment(print).path("promtool")
    result = subprocess.run([promtool, "test", "rules", CASES / rules.name], capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    cases = yaml.safe_load((CASES / rules.name).read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == alerts_in(rules)


def test_each_alert_has_its_line_of_runbook():
    documented = set(re.findall(r"^- `(Rota\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE))
    assert documented == set().union(*map(alerts_in, RULES))
