"""Provides an operator with receivers, and the inbox that they post to."""

import json
from contextlib import closing

import pytest

from tests.monitoring.inbox import Inbox
from tests.support.objects import run
from tests.support.waiting import eventually


@pytest.fixture
def inbox(box):
    with closing(Inbox()) as inbox:
        yield inbox


@pytest.fixture
def start(bare, inbox, tmp_path):
    receivers = {
        "oncall": inbox.webhook("/oncall"),
        "other": inbox.webhook("/other"),
        "chat": inbox.chat("/chat", details=True),
        "foreign": inbox.webhook("/foreign") | {"namespaces": ["elsewhere"]},
    }
    (tmp_path / "receivers.yaml").write_text(json.dumps(receivers))
    return lambda **settings: bare.start_operator(receivers_file=tmp_path / "receivers.yaml", **settings)


@pytest.fixture
def space(bare, start):
    start()
    return bare


def tell(*events, receiver="oncall"):
    return [{"receiver": receiver, "events": list(events)}]


def play(space, name, job_name, exit_code=0, **spec):
    space.apply(run(name, job_name, **spec))
    space.end_pod(space.pod_of(name), exit_code)
    return space.finished(name)


def wait_until_all_is_sent(space):
    eventually(lambda: space.db.count_unsent_notifications() == 0)
