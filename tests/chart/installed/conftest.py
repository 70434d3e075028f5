"""Gives each test module a cluster of its own, with one release of the real image and the chart."""

import json
from contextlib import closing

import pytest

from sandbox import Sandbox
from tests.chart.installed.shared import HOME
from tests.chart.release import Release
from tests.monitoring.inbox import Inbox
from tests.support.objects import core
from tests.support.space import Space


@pytest.fixture(scope="module")
def box():
    with Sandbox.start() as box:
        box.ensure_postgres_image()
        box.enter_network()
        yield box


@pytest.fixture(scope="module")
def inbox(box):
    with closing(Inbox(box.host_address)) as inbox:
        yield inbox


@pytest.fixture(scope="module")
def shared_release(box, inbox, tmp_path_factory):
    receivers = {
        "hook": inbox.webhook("/hook"),
        "chat": inbox.chat("/chat"),
    }
    return Release(
        box,
        tmp_path_factory.mktemp("helm"),
        HOME,
        receivers=receivers,
        admissionPolicy={"exemptUsers": ["portal"]},
        containerPort=10250,
        gateway={
            "enabled": True,
            "replicaCount": 1,
            "url": "https://rota.example.com",
            "oidc": {"issuer": "https://issuer.invalid", "clientId": "rota", "existingSecret": "sign-in"},
        },
        rbac={
            "proxyForEveryone": False,
            "proxySubjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
            "namespaceViewers": {"default": [{"kind": "Group", "name": "analysts"}]},
        },
        networkPolicy={"enabled": True},
    )


@pytest.fixture
def release(shared_release):
    if not shared_release.installed:
        secret = json.dumps(core("Secret", "sign-in", stringData={"sessionKey": "k" * 32}))
        shared_release.kubectl("apply", "-f", "-", input=secret)
        shared_release.install()
    yield shared_release
    print(shared_release.describe())


@pytest.fixture
def space(box, release, tmp_path):
    with closing(Space(box, tmp_path)) as space:
        yield space
