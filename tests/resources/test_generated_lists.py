"""The generated lists are current, and leave out no reason, variable or option."""

import re
from pathlib import Path

import typer

from generators.cli_options import commands_of, parameters_of
from generators.files import generated_files
from generators.variables import SECTIONS
from rota.cli import app
from rota.model.reason_texts import REASON_TEXTS
from rota.model.reasons import Reason

ROOT = Path(__file__).parents[2]


def found_in(pattern, *globs):
    paths = [path for glob in globs for path in ROOT.glob(glob)]
    return {found for path in paths for found in re.findall(pattern, path.read_text())}


def test_no_generated_file_is_stale():
    stale = [name for name, content in generated_files().items() if (ROOT / name).read_text() != content]
    assert stale == [], "run `make generate`"


def test_every_reason_is_described():
    described = {reason for reason, text in REASON_TEXTS.items() if text.cause and text.places}
    assert set(Reason) - described == set(), "describe it in operator/rota/model/reason_texts"


def test_sql_and_javascript_compare_only_with_reasons_that_exist():
    comparison = r"""\breason'? (?:=|<>|===|!==|IS NOT DISTINCT FROM) ['"](\w+)['"]"""
    spelt_out = found_in(comparison, "operator/rota/store/**/*.py", "operator/rota/console/**/*.js")
    assert {"Deferred", "WaitingForRelease"} <= spelt_out
    assert spelt_out - set(Reason) == set()


def test_the_described_variables_are_those_that_the_source_sets_or_reads():
    packages = ("policy", "model", "executors", "local", "authoring")
    sources = [f"operator/rota/{package}/**/*.py" for package in packages]
    # A name that is followed by a sentence is a description, and not a use.
    use = r"""["'](ROTA_[A-Z_]+|TRACEPARENT)["'](?!: "[A-Z]\w* )"""
    used = found_in(use, *sources, "sdk/rota_sdk/**/*.py")
    described = [name for _, _, variables in SECTIONS for name, meaning in variables.items() if meaning]
    assert sorted(described) == sorted(used), "see operator/rota/policy/launch/variable_texts.py"


def test_every_command_argument_and_option_has_a_help_text():
    for name, command in commands_of(typer.main.get_group(app)):
        assert command.help, name
        for parameter in parameters_of(command):
            assert parameter.help, f"{name}: {parameter.opts[0]}"
