"""Provides a user who may move CronJobs."""

import pytest

from tests.read_api.callers import EVERYTHING, account, kubeconfig, rule
from tests.support.cli import Cli


@pytest.fixture
def mover(space, tmp_path):
    """Return the variables with which `rota` has the rights of the role `edit`, and may patch a CronJob's status."""
    token = account(space, "mover", EVERYTHING, rule("*", "*", "batch"), rule("get", "pods pods/log", ""))
    yield {
        "KUBECONFIG": kubeconfig(space, tmp_path / "mover", {"token": token}),
        "ROTA_SERVER": space.operator.url,
    }
    space.kubectl("delete", "cronjobs", "--all", "--wait=false")


@pytest.fixture
def rota(mover):
    return Cli(**mover)
