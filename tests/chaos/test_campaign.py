"""Runs a short campaign, without the faults that would disturb the other tests in the shared sandbox."""

import pytest

from chaos.campaign import Plan, run_campaign
from chaos.faults import MAJOR, MINOR
from chaos.mutations import MUTATIONS


def test_the_guarantees_hold_under_faults(box, tmp_path):
    # Other tests share the machine, so this finds only a pod that never comes. `make chaos` judges the speed.
    plan = Plan(seed=1, faults=20, major=MAJOR, minor=MINOR, rest_seconds=120, late_seconds=60)
    outcome = run_campaign(box, tmp_path, plan)

    assert outcome.verdict.breaches == []
    assert outcome.verdict.passed
    assert outcome.faults.total() >= 20
    assert sum(outcome.terms_by_clock.values()) > 1
    jobs = {pod.job for evidence in outcome.verdict.evidence for pod in evidence.pods}
    assert {"skip", "latest", "queue", "mixed", "task", "sharded", "replaced", "roomy", "paused"} <= jobs
    assert {"small", "large", "wide", "guest"} <= jobs


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.name)
def test_a_mutation_still_fits_the_source(mutation, tmp_path):
    plan = mutation.plan(tmp_path, seed=1)

    compile((plan.source / "rota" / mutation.file).read_text(), mutation.file, "exec")
    assert {fault.name for fault in (*plan.major, *plan.minor)} == set(mutation.faults)
