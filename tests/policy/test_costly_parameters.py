"""Tests the limits on the work that a Job's patterns and containers can cause."""

import pytest

from benchmarks.costly_specs import parameter_lists
from rota.model.reasons import Reason
from rota.model.run import Request
from rota.policy.jobs.parameters import check_declarations, resolve
from rota.policy.sync.job_objects import check_spec
from rota.resources.errors import SpecError
from rota.resources.runnable import Parameter
from tests.support.models import job_spec, run, work


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        (r"[\pL ]{1,100}", "ż" * 100),
        (".{1,1000}", "ż" * 1000),
        (r"[\pL\pN]+", "a" * 32768),
        (".*", "a" * 32768),
    ],
    ids=range(4),
)
def test_ordinary_patterns_accept_their_longest_values(pattern, value):
    assert resolve([Parameter(name="A", pattern=pattern)], {"A": value}) == {"A": value}


@pytest.mark.parametrize(
    "declared",
    [
        [{"name": "A", "pattern": r"\pL{1,200}"}],
        [{"name": f"A{n}", "pattern": rf"{n}\pL{{60}}", "default": str(n) + "a" * 60} for n in range(3)],
        parameter_lists()["64 patterns of folded classes"],
    ],
)
def test_large_patterns_are_refused_even_in_a_spec_that_was_stored_earlier(declared):
    parameters = [Parameter(**fields) for fields in declared]
    with pytest.raises(SpecError, match="is too large"):
        check_declarations(parameters)
    with pytest.raises(SpecError, match="is too large"):
        resolve(parameters, {} if "default" in declared[0] else {"A": "a"})


def test_all_values_of_a_run_share_the_limit_on_matching():
    declared = [Parameter(name=name, pattern="[ab]*a[ab]{999}") for name in "AB"]
    assert resolve(declared, {"A": "a" * 6000})
    with pytest.raises(SpecError, match=r"parameters\.B: is too long to be checked"):
        resolve(declared, dict.fromkeys("AB", "a" * 6000))


def test_containers_cannot_multiply_the_parameters_without_limit():
    def with_init_containers(count):
        containers = [{"name": f"c{n}"} for n in range(count)]
        return job_spec(pod={"initContainers": containers}, parameters=[{"name": "A"}, {"name": "B"}])

    with pytest.raises(SpecError, match="at most 64"):
        check_spec(with_init_containers(65))
    check_spec(spec := with_init_containers(64))
    loaded = work(spec)
    assert loaded.rejection_of(run(request=Request(parameters={"A": "x" * 32000}))) is None
    result = loaded.rejection_of(run(request=Request(parameters=dict.fromkeys("AB", "x" * 32000))))
    assert (result.reason, "65 containers" in result.message) == (Reason.INVALID_PARAMETERS, True)
