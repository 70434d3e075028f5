"""Which values are refused because the kubelet would paste them into a shell's script."""

import pytest

from rota.policy.jobs.declared import declared_parameters
from rota.policy.jobs.parameters import resolve
from rota.resources.errors import SpecError
from tests.support import models

ATTACKS = ["a; id", "$(id)", "`id`", "a\nid", 'a" && id "', "a' || id '", "a > b", "a & id", "a #"]


def is_refused(value, parameter=None, **container):
    pod = {"containers": [{"name": "main", "image": "any", **container}]}
    spec = models.job_spec(pod=pod, parameters=[{"name": "X", **(parameter or {})}])
    try:
        resolve(declared_parameters(spec), {"X": value})
    except SpecError as error:
        assert '"$X"' in str(error)
        return True
    return False


@pytest.mark.parametrize(
    "container",
    [
        {"command": ["sh", "-c", "echo $(X)"]},
        {"command": ["/bin/bash", "-euo", "pipefail", "-c"], "args": ["echo '$(X)'"]},
        {"command": ["tini", "--", "busybox", "sh", "-ec", 'echo "$(X)"']},
        {"args": ["-c", "echo $(X)"]},
        {"command": ["sh", "-c", "echo $(Y)"], "env": [{"name": "Y", "value": "in/$(X)"}]},
        {"livenessProbe": {"exec": {"command": ["sh", "-c", "test -f $(X)"]}}},
    ],
)
def test_code_is_refused_and_plain_values_pass(container):
    assert all(is_refused(value, **container) for value in ATTACKS)
    assert not any(
        is_refused(value, **container) for value in ["eu-west-1", "New York", "żółć/a.csv", "[1,2]", ""]
    )


@pytest.mark.parametrize(
    "container",
    [
        {"command": ["sh", "-c", 'echo "$X"']},
        {"command": ["sh", "-c", "echo $$(X)"]},
        {"command": ["sh", "-c", 'echo "$1"', "sh", "$(X)"]},
        {"command": ["sh", "script.sh", "-c", "$(X)"]},
        {"command": ["export", "--region=$(X)"]},
        {"command": ["sh", "-c", "echo $(X)"], "env": [{"name": "X", "value": "fixed"}]},
    ],
)
def test_a_value_that_stays_data_may_be_anything(container):
    assert not any(is_refused(value, **container) for value in ATTACKS)


@pytest.mark.parametrize(
    ("script", "value"), [("$(X)", "id"), ("cd /; $(X) -l", "id"), ("A=$(X) job", "1 id")]
)
def test_a_value_that_would_become_a_command_is_refused(script, value):
    assert is_refused(value, command=["sh", "-c", script])


@pytest.mark.parametrize("parameter", [{"pattern": ".*"}, {"choices": ["a; id"]}, {"default": "a; id"}])
def test_the_author_may_allow_such_a_value(parameter):
    assert not is_refused("a; id", parameter, command=["sh", "-c", "echo $(X)"])
