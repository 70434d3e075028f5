"""Installs and starts `rota operator` as a user would."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.objects import job, run

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options)


def install(directory, requirement):
    """Install Rota into an environment that has the pinned dependencies but cannot import from the checkout."""
    call(sys.executable, "-m", "venv", "--without-pip", directory)
    (packages,) = directory.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    call(
        directory / "bin/python",
        "-m",
        "pip",
        "install",
        *offline,
        requirement,
        env=os.environ | {"PYTHONPATH": ""},
    )
    where = call(directory / "bin/python", "-I", "-c", "import rota; print(rota.__file__)").stdout
    assert Path(where).is_relative_to(directory)
    return directory / "bin/rota"


def wheel(directory):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT)
    return next(directory.glob("*.whl"))


def git_url(directory):
    for name in call(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).stdout.splitlines():
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    for arguments in (["init"], ["add", "."], ["commit", "--message=Copy"]):
        call("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments, cwd=directory)
    return f"git+{directory.as_uri()}"


@pytest.mark.node
@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_outside_the_checkout_it_runs_a_job(bare, tmp_path, source):
    program = install(tmp_path / "environment", source(tmp_path / "source"))
    bare.start_operator(command=[program], environment={"PYTHONPATH": ""})
    bare.apply(job("work"), run("r", "work"))
    assert bare.finished("r")["phase"] == "Succeeded"


@pytest.mark.parametrize(
    ("variables", "flags", "words"),
    [
        ({"ROTA_DATABASE_URL": ""}, [], "ROTA_DATABASE_URL (--database-url): is required"),
        ({"ROTA_DATABASE_URL": "mysql://user:hunter2@host"}, [], "is neither a URL"),
        (
            {"ROTA_MAX_RUNNING": "3"},
            ["--max-running=many"],
            "ROTA_MAX_RUNNING (--max-running): Input should be",
        ),
        ({"ROTA_LEASE_DURATION": "5"}, [], "such as 90s"),
        ({"ROTA_LISTEN": "8180"}, [], "must be HOST:PORT"),
        ({"ROTA_WATCH_NAMESPACES": "a,B"}, [], '"B" is not the name of a namespace'),
        ({"ROTA_RECEIVERS_FILE": "nowhere.yaml"}, [], "ROTA_RECEIVERS_FILE"),
        ({"ROTA_LOG_LEVEL": " INFO "}, [], "cannot use the kubeconfig"),
    ],
)
def test_a_wrong_setting_gives_one_clear_line(tmp_path, variables, flags, words):
    given = {"ROTA_DATABASE_URL": f"host={tmp_path}", "KUBECONFIG": str(tmp_path / "none"), **variables}
    ended = subprocess.run(
        [sys.executable, "-m", "rota", "operator", *flags],
        env=given,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr.count("\n"), words in ended.stderr) == (2, 1, True), ended.stderr
    assert "hunter2" not in ended.stderr
