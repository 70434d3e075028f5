from contextlib import ExitStack

import pytest

from chaos.environment import Environment
from chaos.operators import SOURCE


@pytest.fixture
def env(box, tmp_path):
    """Give the test three replicas behind proxies, with their own database and namespace."""
    with ExitStack() as stack:
        yield Environment(stack, box, tmp_path, SOURCE, seed=1)
