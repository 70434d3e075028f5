"""Tests where a sandbox goes in a cgroup v2 tree, using a directory that is laid out like one."""

import pytest

from sandbox import SandboxError
from sandbox.daemon.cgroups import delegating_ancestor


def lay_out(root, tree):
    for path, controllers in tree.items():
        (root / path).mkdir(exist_ok=True)
        (root / path / "cgroup.subtree_control").write_text(controllers)


def test_the_nearest_ancestor_with_every_controller_is_chosen(tmp_path):
    tree = {".": "cpu memory pids", "a": "cpu io memory pids", "a/b": "memory pids", "a/b/session": ""}
    lay_out(tmp_path, tree)
    assert delegating_ancestor(tmp_path, "/a/b/session") == tmp_path / "a"


def test_a_tree_that_delegates_nothing_is_refused(tmp_path):
    lay_out(tmp_path, {".": ""})
    with pytest.raises(SandboxError, match="delegates"):
        delegating_ancestor(tmp_path, "/")
