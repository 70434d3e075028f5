"""Tests the handling of input from users and their jobs: parameters, pauses, reports, durations, names and logs."""

import json
import random
import re
from contextlib import suppress

import pytest

from rota.model.report import Report
from rota.policy.jobs.parameters import resolve
from rota.policy.jobs.pauses import OWN_PAUSE, read_pause
from rota.policy.runs import names
from rota.policy.track.log_tails import LogTails
from rota.policy.track.reports import merge_within_limits, read_posted_report
from rota.policy.track.termination_messages import read_termination_message
from rota.resources.durations import format_duration, parse_duration
from rota.resources.errors import SpecError
from rota.resources.runnable import Parameter
from tests.support.models import NOON


def mangled(chance, text):
    pieces = list(text)
    for _ in range(chance.randint(1, 4)):
        noise = chance.choice(
            ["", "\0", "é", "-", "9" * 400, "[" * 5000, '"', "\\ud800", "1e999", "null", " ", "."]
        )
        pieces[chance.randrange(len(pieces))] = noise
    return "".join(pieces)


@pytest.mark.parametrize(
    ("declared", "given", "text"),
    [
        ({}, " a\r\n", " a\r\n"),
        ({"type": "Integer"}, " +007 ", "7"),
        ({"type": "Number"}, "1.10", "1.10"),
        ({"type": "Number", "choices": ["1.5"]}, "1.50", "1.50"),
        ({"type": "Boolean"}, "False\n", "false"),
        ({"type": "Date"}, "2028-02-29 ", "2028-02-29"),
        ({"pattern": "[a-z]+"}, "abc", "abc"),
    ],
)
def test_values_that_are_taken(declared, given, text):
    assert resolve([Parameter(name="P", **declared)], {"P": given}) == {"P": text}


@pytest.mark.parametrize(
    ("declared", "given", "words"),
    [
        ({}, 7, "quote it"),
        ({"type": "Integer"}, "1_000", "not an Integer"),
        ({"type": "Integer"}, "٣", "not an Integer"),
        ({"type": "Number"}, "nan", "not a Number"),
        ({"type": "Number"}, "1e999", "not a Number"),
        ({"type": "Boolean"}, "yes", "not a Boolean"),
        ({"type": "Date"}, "2027-02-29", "not a Date"),
        ({"choices": ["a", "b"]}, "c", "not one of: a, b"),
        ({"pattern": "[a-z]+"}, "abc\n", "does not match"),
        ({"pattern": "(a+)+b"}, "a" * 30000, "does not match"),
        ({}, "🙂" * 16385, "65536 bytes"),
    ],
)
def test_values_that_are_refused(declared, given, words):
    with pytest.raises(SpecError, match=f"(?s)^parameters.P: .*{words}"):
        resolve([Parameter(name="P", **declared)], {"P": given})


def test_all_values_together_are_limited():
    declared, given = [Parameter(name=f"P{n}") for n in range(5)], {f"P{n}": "x" * 32768 for n in range(4)}
    assert resolve(declared, given) == given
    with pytest.raises(SpecError, match="131072 bytes in all"):
        resolve(declared, given | {"P4": "x"})


@pytest.mark.parametrize(
    "text", ["2027-03-01T12:00:00Z", " 2027-03-01t13:00:00+01:00\r\n", "2027-03-01 12:00:00z"]
)
def test_a_pause_as_people_type_it(text):
    assert read_pause({OWN_PAUSE.until: text}).until == NOON


@pytest.mark.parametrize(
    "text", ["", "2h", "2027", "2027-03-01", "2027-03-01T12:00:00", "0001-01-01T00:00:00+05:00"]
)
def test_a_pause_that_cannot_be_read_lasts(text):
    pause = read_pause({OWN_PAUSE.until: text})
    assert (pause.unreadable, pause.until.year) == (text, 9000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\ufeff{"message": "done"}\r\n', "done"),
        ("disk full\n", "disk full"),
        ('{"status": "ok"}', '{"status": "ok"}'),
        ('{"level": "info", "message": "ok"}', '{"level": "info", "message": "ok"}'),
        ("errors: 0, outputs: 3", "errors: 0, outputs: 3"),
        ('{"progress": 5, "leftOut": ["checkpoint"]}', None),
        (" ", None),
    ],
)
def test_termination_messages(text, message):
    report, problem = read_termination_message(text)
    assert (report.message, problem) == (message, None)


@pytest.mark.parametrize(
    "text",
    [
        '{"progress": "half"}',
        "{outputs:{ROWS:12}}",
        "{'outputs': {'ROWS': 12}}",
        '{"Outputs": {"ROWS": 12}}',
        '{"output": {"ROWS": 12}}',
        '{"outputs": {"ROWS": }}',
        '{"outputs": {"RATIO": NaN}}',
        '{"outputs": {"RATIO": 1e999}}',
        '{"outputs": {"A": 1}}\n{"errors": {"10": 1}}',
        'done\n{"outputs": {"A": 1}}',
        '{"message": "he said "no""}',
        '{"leftOut": ["outputs"]}',
    ],
)
def test_a_report_that_cannot_be_used_is_not_taken_for_plain_text(text):
    assert read_termination_message(text).problem


@pytest.mark.parametrize("share", [4096, 3072, 1024])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_report_is_known_to_be_cut_wherever_the_kubelet_cuts_it(share, indent):
    chance = random.Random(share)
    for _ in range(200):
        values = [
            chance.choice([1.5, -20, True, None, "a b", {"k": "x" * 50}])
            for _ in range(chance.randint(99, 999))
        ]
        text = json.dumps({"outputs": {"A": values}}, indent=indent) + "\n"
        if len(text) > share + 1:
            assert "cut" in read_termination_message(text[-4096:][:share], share).problem
    log = "".join(f"2027-01-04 copied file {number}\n" for number in range(500))
    assert read_termination_message(log[-4096:][:share], share).problem is None


def test_mangled_reports_give_a_report_that_can_be_stored_or_a_clear_error():
    chance = random.Random(1)
    whole = {
        "outputs": {"A": 1, "B": "b"},
        "errors": {"9": 2},
        "message": "m",
        "progress": 5,
        "checkpoint": "c",
    }
    whole["messages"] = [{"time": "2027-01-01T00:00:00Z", "text": "t"}]
    for _ in range(3000):
        text = mangled(chance, json.dumps(whole))
        with suppress(SpecError):
            read_posted_report(text.encode())
        stored = merge_within_limits(
            Report(outputs={"C": 3}), read_termination_message(text).report
        ).as_written()
        assert b"\\u0000" not in json.dumps(stored, ensure_ascii=False).encode().replace(b"\\\\", b"")
        assert stored["outputs"]["C"] == 3


def test_mangled_durations_are_refused_or_survive_a_round_trip():
    chance, taken = random.Random(2), 0
    for _ in range(3000):
        try:
            duration = parse_duration(mangled(chance, "1d 2h30m1.5s"))
        except ValueError as error:
            assert str(error).startswith("must be")
        else:
            assert parse_duration(format_duration(duration)) == duration
            taken += 1
    assert taken > 50


@pytest.mark.parametrize("seed", range(20))
def test_derived_names_are_valid_whatever_they_derive_from(seed):
    chance, label = random.Random(seed), "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
    name = "a" + "".join(chance.choice(["b", "-c", ".d", "--e"]) for _ in range(chance.randrange(80)))
    key = names.run_key("n", name)
    for derived in (
        names.label_value(name),
        names.tick_name(name, NOON, key),
        names.attempt_name(name, key, 999, 2001),
    ):
        assert len(derived) <= 63
        assert re.fullmatch(rf"{label}(\.{label})*", derived)
    assert names.label_value(name + "x" * 70) != names.label_value(name + "x" * 71)


@pytest.mark.parametrize("seed", range(20))
def test_tails_keep_the_ends_within_one_size(seed):
    chance, tails, whole = random.Random(seed), LogTails(1000), {"short": b"hello", "a": b"", "b": b""}
    tails.add("short", b"hello")
    for _ in range(100):
        name, chunk = chance.choice("ab"), chance.randbytes(chance.randrange(300))
        whole[name] += chunk
        tails.add(name, chunk)
        assert sum(map(len, tails.contents.values())) <= 1000
    assert all(whole[name].endswith(content) for name, content in tails.contents.items())
    assert (tails.contents["short"], tails.truncated, sum(map(len, tails.contents.values()))) == (
        b"hello",
        {"a", "b"},
        1000,
    )
