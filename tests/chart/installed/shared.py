"""Holds what the tests of an installed release have in common."""

import pytest

MARKS = [
    pytest.mark.node,
    pytest.mark.own_cluster,
    pytest.mark.xdist_group("chart"),
    pytest.mark.timeout(
        1500
    ),  # The first build of the image installs every dependency and compiles the gate.
]

HOME = "rota-system"


def bind(space, role, *users):
    space.kubectl(
        "create", "rolebinding", role, f"--clusterrole={role}", *(f"--user={user}" for user in users)
    )


def may(space, user, *action):
    return space.kubectl("auth", "can-i", f"--as={user}", *action, check=False).returncode == 0
