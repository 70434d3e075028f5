"""Tests the commands that need no cluster, importing from a cluster, and the CLI's documentation."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from rota.cli import app
from rota.importers import read_yaml
from tests.read_api.callers import kubeconfig
from tests.support.objects import job, resource, run, schedule

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "importers" / "samples"


def as_text(*objects):
    return "\n---\n".join(map(json.dumps, objects))


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | environment
    ).stdout


def test_help_imports_nothing_slow():
    code = "import sys, rota.cli\ntry: rota.cli.main()\nexcept SystemExit: print(*sys.modules)"
    loaded = python(code, "--help").split()
    assert "Usage:" in loaded
    assert {"pydantic", "aiohttp", "kubernetes", "rich", "yaml", "asyncio"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("arguments", "times"),
    [
        (
            "'30 2 * * *' --time-zone europe/warsaw",
            ["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00"],
        ),
        ("'0 15 10 ? * 6L'", ["2027-04-30T10:15:00+00:00", "2027-05-28T10:15:00+00:00"]),
        ("@monthly", ["2027-04-01T00:00:00+00:00", "2027-05-01T00:00:00+00:00"]),
        ("--every 90m", ["2027-03-27T01:30:00+00:00", "2027-03-27T03:00:00+00:00"]),
    ],
)
def test_next_of_an_expression(offline, arguments, times):
    assert offline.json(f"next {arguments} --after 2027-03-27 -c 2")["items"][0]["times"] == times


def test_next_of_a_file_uses_its_calendars(offline):
    nightly = schedule("nightly", "report", cron="0 9 * * *", calendars=["closed"], suspend=True)
    closed = resource("JobCalendar", "closed", {"exclude": {"dates": ["2027-01-02"]}})
    head, note, *times = offline(
        "next -f - --after 2027-01-01 -c 2", input=as_text(nightly, closed)
    ).stdout.splitlines()
    assert (head[:9], note[:9]) == ("nightly: ", "Suspended")
    assert [line.split()[:2] for line in times] == [["Fri", "2027-01-01"], ["Sun", "2027-01-03"]]
    assert "no JobCalendar closed" in offline("next -f -", input=as_text(nightly), exits=1).stderr


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("next '61 * * * *'", 1, "cron: "),
        ("next '0 0 * * *' --time-zone Warsaw", 1, "Europe/Warsaw"),
        ("next nightly", 1, "cannot use the kubeconfig"),
        ("next -f absent.yaml", 1, "absent.yaml: No such file"),
        ("run report -p DAY", 2, '"DAY" is not NAME=VALUE'),
        ("run report -p A=1 -p A=2", 2, "A is given twice"),
        ("run report --timeout 5", 1, "must be a duration"),
        ("pause report", 2, "--for or --until"),
        ("pause --for 1h -A", 2, "give a name, or labels"),
        ("stop", 2, "give a name, or labels"),
        ("history report -A", 2, "cannot be combined"),
        ("history --since 01/02/2027", 1, "is not a time"),
        ("why pod/x", 1, "not one of Rota's kinds"),
        ("--context other operator", 2, "go after"),
    ],
)
def test_a_mistake_ends_in_one_line(offline, line, code, cause):
    result = offline(line, exits=code)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert cause in result.stderr


def test_validate_accepts_the_examples(offline):
    assert offline(f"validate -f {ROOT / 'examples'}").stdout.count(": valid\n") > 10


def test_validate_names_every_mistake(offline):
    declared = job("typed", parameters=[{"name": "N", "type": "Integer"}])
    loop = [
        {"name": "a", "jobName": "typed", "next": ["b"]},
        {"name": "b", "jobName": "typed", "next": ["a"]},
    ]
    mistakes = [
        (schedule("a", "typed", cron="0 0 30 2 *"), "spec.cron: "),
        (schedule("b", "typed", cron="@daily", time_zone="UTC"), "spec.time_zone: unknown field"),
        (schedule("c", "typed", cron="@daily", parameters={"N": "x"}), "spec.parameters.N: "),
        (job("d", concurrency={"limit": "3"}), "spec.concurrency.limit: "),
        (job("e", timeout="5"), "spec.timeout: must be a duration"),
        (job("Capital"), '"Capital" is not a valid name'),
        (job("f") | {"apiVersion": "rota.dev/v1"}, "apiVersion: must be"),
        (job("g") | {"kind": "JobShedule"}, 'kind: is not one of Rota\'s; did you mean "JobSchedule"?'),
        (resource("JobFlow", "h", {"tasks": loop}), "spec.tasks"),
        (resource("JobCalendar", "i", {"exclude": {"country": "XX"}}), "spec.exclude.country: "),
        (declared, "is also in standard input"),
    ]
    harmless = [
        declared,
        run("r", "elsewhere", group=None),
        {"apiVersion": "batch/v1", "kind": "Job", "spec": {}},
    ]
    result = offline("validate -f -", input=as_text(*harmless, *(body for body, _ in mistakes)), exits=1)
    for body, cause in mistakes:
        assert f"standard input: {body['kind']} {body['metadata']['name']}: {cause}" in result.stderr
    assert result.stdout == "standard input: Job typed: valid\nstandard input: JobRun r: valid\n"
    assert result.stderr.endswith(f"rota: {len(mistakes)} invalid\n")


def test_an_imported_hierarchy_is_valid_and_can_be_documented(offline):
    imported = offline(f"import batch {SAMPLES / 'nightly.xml'} --allow directories")
    assert imported.stderr.startswith("warning: ")
    assert "JobFlow nightly: valid" in offline("validate -f -", input=imported.stdout).stdout
    assert "flowchart TD" in offline("flow doc -f -", input=imported.stdout).stdout


def test_cronjobs_import_alike_from_files_and_from_the_cluster(bare, offline, tmp_path):
    cronjob = resource("CronJob", "old", {"schedule": "0 0 1 1 *"}) | {"apiVersion": "batch/v1"}
    cronjob["spec"]["jobTemplate"] = {"spec": job("any", pod={"restartPolicy": "OnFailure"})["spec"]}
    bare.apply(cronjob)
    config = kubeconfig(bare, tmp_path / "config")

    live = offline(f"import cronjob --suspended --kubeconfig {config}")
    exported = bare.kubectl("get", "cronjobs", "-o", "yaml").stdout
    from_file = offline("import cronjob --suspended -", input=exported)
    assert list(read_yaml(live.stdout)) == list(read_yaml(from_file.stdout))
    assert live.stderr.startswith("warning: CronJob ")
    bare.apply(*read_yaml(live.stdout))
    assert bare.get("jobschedules", "old")["spec"]["suspend"] is True
    assert offline.json(f"import cronjob {SAMPLES / 'cronjobs.yaml'}")["kind"] == "List"

    complete = "import rota.cli; rota.cli.complete_for_kubectl()"
    assert python(complete, "run", "o", KUBECONFIG=config).split() == ["old", ":0"]
    assert python(complete, "flow", "rer").split() == ["rerun", ":0"]


def test_completion_scripts():
    assert "complete -o default -F _rota_completion rota" in python(
        "import rota.cli; rota.cli.main()", "completion", "bash"
    )


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if command.hidden:
            continue
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield (
                prefix + name,
                {flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")},
            )


def test_the_manual_invents_no_command_or_option():
    known = dict(commands(typer.main.get_command(app)))
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for line in re.findall(r"(?:^|`|\| |kubectl )rota ([a-z][^`|#>\n]*)", page.read_text(), re.MULTILINE):
            name = next((candidate for candidate in known if f"{line} ".startswith(f"{candidate} ")), None)
            assert name or line.strip() in ("flow", "import"), (page.name, line)
            assert set(re.findall(r" (--?[A-Za-z][-a-z]*)", line)) <= {"--help", *known.get(name, ())}, (
                page.name,
                line,
            )
