"""Runs the commands of the README and of the tutorials in a shell, in order, with real pods.

On those pages, a `text` block shows the output of the `sh` block before it. Its lines must appear in the real
output, in the same order. Times, durations, generated names and the widths of columns may differ, and a line of
three dots stands for output that the page leaves out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import ROOT
from tests.read_api.callers import EVERYTHING, account, kubeconfig, rule
from tests.support.waiting import eventually

STEP = re.compile(r"```sh\n([^`]*)```\n(?:\n```text\n([^`]*)```)?")
VARYING = re.compile(
    r"""(\w{3}\ )?\d{4}-\d\d-\d\d\ \d\d:\d\d:\d\d  # a time, perhaps with its weekday
    | \d{8}-\d{6}-\w+                            # the end of a scheduled run's name
    | \b(\d[\d.]*(ms|s|m)\ ?)+\b                 # a duration
    """,
    re.VERBOSE,
)
# These commands change nothing, so the test may repeat them until Rota has caught up.
READ_ONLY = re.compile(r"(kubectl get|rota (history|logs|next|why|flow show)) .*\n")


@pytest.fixture
def shell(space, tmp_path):
    """Runs commands as a user who has `kubectl` and `rota`, and returns all that they print."""
    token = account(space, "reader", EVERYTHING, rule("*", "configmaps pods pods/log", ""))
    programs = [space.box.tool("kubectl").parent, Path(sys.executable).parent, os.environ["PATH"]]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ROTA_")} | {
        "PATH": os.pathsep.join(map(str, programs)),
        "KUBECONFIG": kubeconfig(space, tmp_path / "config", {"token": token}),
        "KUBECACHEDIR": str(tmp_path / "kubectl-cache"),
        "KUBERC": "off",
        "ROTA_SERVER": space.operator.url,
        "TZ": "UTC",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def run(commands):
        # A block stops at its first failure, unless it goes on to show the exit code.
        flags = "-c" if "$?" in commands else "-ec"
        result = subprocess.run(
            ["sh", flags, commands],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        print(f"$ {commands}{result.stdout}")
        assert result.returncode == 0, result.stdout
        return result.stdout

    return run


def comparable_lines(text):
    return [" ".join(VARYING.sub(" * ", line).split()) for line in text.splitlines() if line != "..."]


def shows(output, promised):
    remaining_lines = iter(comparable_lines(output))
    return all(line in remaining_lines for line in comparable_lines(promised))


def follow_step(shell, commands, promised):
    if READ_ONLY.fullmatch(commands):
        eventually(lambda: shows(shell(commands), promised), describe=lambda: f"{commands}{promised}")
    else:
        output = shell(commands)
        assert shows(output, promised), f"{commands}printed:\n{output}but the page shows:\n{promised}"


def steps_of(path):
    page = (ROOT / path).read_text()
    steps = STEP.findall(page)
    assert len(steps) == page.count("```sh")
    assert sum(bool(promised) for _, promised in steps) == page.count("```text")
    return steps


def readme_block(word):
    (commands,) = [commands for commands, _ in steps_of("README.md") if word in commands]
    return commands


@pytest.mark.node
def test_getting_started_does_what_it_says(space, shell):
    *lessons, clean_up = steps_of("docs/getting-started.md")

    for commands, promised in lessons:
        follow_step(shell, commands, promised)

    space.wait("jobruns", "greet-1", phase="Succeeded")
    space.wait("jobruns", "count-orders-1", phase="Failed")
    space.wait("jobruns", "count-orders-2", phase="Succeeded")
    space.wait(
        "jobschedules", "greet-often", lambda status: status.get("lastSkip", {}).get("reason") == "Paused"
    )

    follow_step(shell, *clean_up)

    def leftovers():
        return space.kubectl("get", "rjob,rsched,rrun,pods", "--output=name").stdout

    eventually(lambda: not leftovers(), describe=leftovers)
    assert shows(shell("rota logs count-orders-2"), "2 /data/orders.csv")


@pytest.mark.node
def test_the_flow_tutorial_does_what_it_says(space, shell):
    *lessons, clean_up = steps_of("docs/first-flow.md")

    for commands, promised in lessons:
        follow_step(shell, commands, promised)

    tasks = space.wait("jobflowruns", "monday", phase="Succeeded")["tasks"]
    assert {task["name"]: task["revision"] for task in tasks} == {"count": 1, "load": 2, "publish": 1}
    space.ready("jobschedules", "orders-nightly")

    follow_step(shell, *clean_up)
    assert space.kubectl("get", "rflow,rsched,rcycle", "--output=name").stdout == ""


@pytest.mark.node
def test_the_readmes_examples_run(space, shell):
    _installation, local_run = readme_block("rota local").splitlines()
    assert '{"RESULT": 63}' in shell(local_run)

    assert "The report is ready" in shell(readme_block("kubectl apply"))
    space.ready("jobschedules", "report-nightly")


def test_the_readmes_make_targets_exist():
    """tests/sandbox runs the demo itself, and tests/chart builds the image and installs the chart."""
    targets = set(re.findall(r"^(?:sudo )?make ([a-z]+)", (ROOT / "README.md").read_text(), re.MULTILINE))
    assert {"demo", "test"} <= targets
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)
