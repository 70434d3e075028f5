"""Helps tests to choose when a prestarted tick is due, and to find its pods."""

import time
from datetime import datetime

from tests.support.objects import instant, schedule
from tests.support.waiting import eventually


def prestarted(space, seconds, name="work", **spec):
    """Apply a schedule for the Job `work` that is due once, this many seconds from now. Return its due time."""
    due = instant(seconds)
    space.apply(schedule(name, "work", **{"at": due, "prestart": "1h", **spec}))
    return datetime.fromisoformat(due).timestamp()


def held_pods(space):
    return [pod for pod in space.list("pods", "rota.dev/held") if "deletionTimestamp" not in pod["metadata"]]


def held_names(space):
    return sorted(pod["metadata"]["name"] for pod in held_pods(space))


def wait_for_held(space, count=1, other_than=()):
    def found():
        names = held_names(space)
        return len(names) == count and set(names).isdisjoint(other_than) and names

    return eventually(found, describe=lambda: (held_names(space), space.status("jobschedules", "work")))


def wait_for_state(space, name="work", **fields):
    def matches(status):
        return fields.items() <= status.get("prestart", {}).items()

    return space.wait("jobschedules", name, matches)["prestart"]


def the_tick(space):
    return eventually(lambda: space.db.runs(origin="Schedule"))[0]["name"]


def wait_until(moment):
    eventually(lambda: time.time() > moment)
