from contextlib import ExitStack

import pytest

from chaos.operators import SOURCE
from chaos.stage import Stage


@pytest.fixture
def stage(box, tmp_path):
    """Three replicas behind proxies, with a database and a namespace of their own."""
    with ExitStack() as stack:
        yield Stage(stack, box, tmp_path, SOURCE, seed=1)
