"""The fixtures that give a test a cluster.

One sandbox serves all tests, on all xdist workers. Each test has its own namespace and database in it.
"""

import os
from contextlib import closing

import pytest

from sandbox import Sandbox, node_obstacle
from sandbox.operator_process import install_crds

pytest.register_assert_rewrite("tests.support")

from tests.read_api.callers import EVERYTHING, account, kubeconfig, rule  # noqa: E402
from tests.support.cli import Cli  # noqa: E402
from tests.support.space import Space  # noqa: E402

_SANDBOX = pytest.StashKey[Sandbox]()


def _owned_sandbox(config):
    if _SANDBOX not in config.stash:
        box = config.stash[_SANDBOX] = Sandbox.start(node=node_obstacle() is None)
        config.add_cleanup(box.stop)
        install_crds(box)
        box.kubectl("api-resources")  # This refreshes kubectl's cache, which lacks Rota's short names.
    return config.stash[_SANDBOX]


def _needs_cluster(test):
    return "box" in test.fixturenames or any(map(test.get_closest_marker, ("node", "own_cluster")))


def pytest_addoption(parser):
    parser.addoption("--no-cluster", action="store_true", help="run only the tests that need no cluster")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--no-cluster"):
        config.hook.pytest_deselected(items=[test for test in items if _needs_cluster(test)])
        items[:] = [test for test in items if not _needs_cluster(test)]


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """Start the shared sandbox before the xdist workers, and tell each worker where it is."""
    if not node.config.getoption("--no-cluster"):
        node.workerinput["sandbox"] = str(_owned_sandbox(node.config).directory)


def pytest_runtest_setup(item):
    if item.get_closest_marker("node") and (obstacle := node_obstacle()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(obstacle)


@pytest.fixture
def box(pytestconfig):
    """Give the test the shared sandbox, and run the test inside the sandbox's network."""
    directory = (
        getattr(pytestconfig, "workerinput", {}).get("sandbox") or _owned_sandbox(pytestconfig).directory
    )
    with Sandbox.attach(directory) as attached:
        attached.enter_network()
        yield attached


@pytest.fixture
def bare(box, tmp_path):
    """Give the test a namespace and a database, with no operator yet."""
    with closing(Space(box, tmp_path)) as space:
        yield space


@pytest.fixture
def space(bare):
    """Give the test a namespace, a database and a leading operator."""
    bare.start_operator()
    return bare


@pytest.fixture
def rota(space, tmp_path):
    token = account(space, "person", EVERYTHING, rule("get", "pods pods/log", ""))
    return Cli(
        KUBECONFIG=kubeconfig(space, tmp_path / "config", {"token": token}), ROTA_SERVER=space.operator.url
    )
