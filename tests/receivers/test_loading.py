import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from rota.receivers import Receivers

PAGE = Path(__file__).parents[2] / "docs/configuration.md"
AS_PRINTED = PAGE.read_text().partition("\n## Receivers\n")[2].split("```yaml\n")[1].split("```")[0]
EXAMPLE = AS_PRINTED.replace("REPLACE-ME", f"whsec_{'A' * 32}")
WEBHOOK = f"url: 'https://localhost/hunter2', secret: whsec_{'A' * 32}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "receivers.yaml"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_documented_file_loads(path, encoding, newline):
    path.write_text(EXAMPLE, encoding=encoding, newline=newline)
    receivers = Receivers(path)
    assert list(receivers) == ["billing-api", "oncall", "results"]
    assert receivers["billing-api"].serves("billing")
    assert not receivers["billing-api"].serves("shop")
    assert receivers["oncall"].serves("shop")


def test_the_documented_placeholder_is_refused(path):
    path.write_text(AS_PRINTED)
    with pytest.raises(ValueError, match=r"billing-api\.webhook\.secret: must be whsec_"):
        Receivers(path)


@pytest.mark.parametrize("text", ["", "\ufeff", "# none yet\r\n", "{}", "null"])
def test_an_empty_file_has_no_receivers(path, text):
    path.write_text(text)
    assert Receivers(path) == {}


def test_an_empty_list_serves_no_namespace(path):
    path.write_text(f"a: {{webhook: {{{WEBHOOK}}}, namespaces: []}}")
    assert not Receivers(path)["a"].serves("default")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("- hunter2", "must be a mapping from names"),
        ("a: {url: 'hunter2", "line 1, column 18: not valid YAML"),
        ("a: !!int hunter2", "not valid YAML"),
        ("a: {}\na: {}", "line 2, column 1: a key is repeated"),
        ("https://localhost/hunter2: {}", "the name of receiver 1"),
        ("a: hunter2", "a: must be a mapping"),
        ("a: {namespaces: []}", "a: needs exactly one"),
        (f"a: {{webhook: {{{WEBHOOK}}}}}", "a.namespaces: is required"),
        (
            f"a: {{webhook: {{{WEBHOOK}}}, apprise: {{urls: ['json://localhost']}}, namespaces: []}}",
            "a: needs exactly one",
        ),
        (f"a: {{webhook: {{{WEBHOOK}}}, namespaces: }}", "a: namespaces has no value"),
        (
            f"a: {{webhook: {{{WEBHOOK}}}, namespaces: ['a, b']}}",
            "a.namespaces.0: must be the name of a namespace",
        ),
        (f"a: {{webhook: {{{WEBHOOK}, hunter2}}}}", "a.webhook: has an unknown key; the keys are url,"),
        (f"a: {{webhook: {{{WEBHOOK}, headers: {{hunter2}}}}}}", "a.webhook.headers: Input should be"),
        (f'a: {{webhook: {{{WEBHOOK}, headers: {{A: "hunter2\\nB: c"}}}}}}', "HTTP does not allow"),
        (f"a: {{webhook: {{{WEBHOOK}, headers: {{Webhook-Id: x}}}}}}", "set by Rota"),
        ("a: {webhook: {url: 'https://localhost/hunter2'}}", "a.webhook.secret: Field required"),
        ("a: {webhook: {url: 'https://localhost', secret: hunter2}}", "a.webhook.secret: must be whsec_"),
        ("a: {webhook: {url: 'https://localhost:hunter2'}}", "a.webhook.url: must be a URL"),
        ("a: {apprise: {urls: []}}", "a.apprise.urls: List should have at least 1"),
        ("a: {apprise: {urls: [hunter2]}}", "a.apprise.urls: must be a URL"),
        (
            "a: {amqp: {url: 'http://u:hunter2@localhost'}}",
            "a.amqp.url: must be a URL that starts with amqps",
        ),
        ("a: {amqp: {url: 'amqp://u:hunter2@localhost'}}", "a.amqp: needs an exchange"),
    ],
)
def test_a_fault_is_one_line_without_the_secret(tmp_path_factory, text, complaint):
    path = tmp_path_factory.mktemp("faulty") / "receivers.yaml"
    path.write_text(text)
    with pytest.raises(ValueError, match=r"\A[^\n]+\Z") as raised:
        Receivers(path)
    assert complaint in str(raised.value)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_missing_file_is_named(path):
    with pytest.raises(ValueError, match=r"receivers\.yaml: No such file"):
        Receivers(path)


def test_loading_imports_neither_apprise_nor_aio_pika(path):
    path.write_text(EXAMPLE)
    code = (
        "import pathlib, sys, rota.receivers as receivers;"
        "receivers.Receivers(pathlib.Path(sys.argv[1]));"
        "print(sys.modules.keys() & {'apprise', 'aio_pika'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"
