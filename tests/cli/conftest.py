"""Provides `rota` without a cluster."""

import pytest

from tests.support.cli import Cli


@pytest.fixture
def offline(tmp_path):
    return Cli(KUBECONFIG=str(tmp_path / "no-kubeconfig"))
