"""Tests the SDK in real pods, against the real operator."""

import random
from collections import Counter
from pathlib import Path

import pytest

from tests.support.objects import core, job, run
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

SDK = Path(__file__).parents[2] / "sdk" / "rota_sdk"

FIFTY_THREADS = """
import itertools, os, random, threading, time
import rota_sdk as rota

units = itertools.count()

def work():
    while True:
        with rota.safe_point():
            unit = next(units)
            os.write(1, b"begin %d\\n" % unit)
            time.sleep(random.uniform(0.05, 0.4))
            with rota.safe_point():
                os.write(1, b"end %d\\n" % unit)

threads = [threading.Thread(target=work) for _ in range(50)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""

REPORTING = """
import rota_sdk as rota

run = rota.current_run()
if run.checkpoint is None:
    rota.save_checkpoint("half way")
    with rota.transaction():
        rota.message("rolled back")
        rota.message("kept at once", at_once=True)
        raise RuntimeError
rota.message(f"resumed from {run.checkpoint}")
rota.set_output("TWICE", run.parameters["N"] * 2)
rota.set_progress(1, total=2)
"""


def python_job(space, name, source, **spec):
    space.apply(core("ConfigMap", "sdk", data={file.name: file.read_text() for file in SDK.glob("*.py")}))
    main = {
        "name": "main",
        "image": space.box.ensure_python_image(),
        "command": ["python", "-c", source],
        "env": [{"name": "PYTHONPATH", "value": "/lib-sdk"}],
        "volumeMounts": [{"name": "sdk", "mountPath": "/lib-sdk/rota_sdk"}],
    }
    volumes = [{"name": "sdk", "configMap": {"name": "sdk"}}]
    return job(
        name, pod={"containers": [main], "volumes": volumes, "securityContext": {"runAsUser": 1000}}, **spec
    )


def test_fifty_threads_stopped_at_random_moments_leave_no_unit_half_done(space):
    chance = random.Random(4)
    endings = {"SafePoint": "StoppedAtSafePoint", "Signal": "StoppedBySignal"}
    for mode in endings:
        space.apply(
            python_job(
                space, mode.lower(), FIFTY_THREADS, stopPolicy={"mode": mode}, concurrency={"limit": 2}
            )
        )
    modes = {f"r{index}": mode for index, mode in enumerate([*endings] * 6)}
    space.apply(*(run(name, mode.lower()) for name, mode in modes.items()))
    for name in modes:
        space.running(name, f"begin {chance.randrange(50, 300)}\n")
        space.patch("jobruns", name, spec={"stop": "Graceful"})

    for name, mode in modes.items():
        status = space.finished(name)
        lines = [line.split() for line in space.db.stored_log(status["podName"]).decode().splitlines()]
        assert status["reason"] == endings[mode]
        assert Counter(unit for word, unit in lines if word == "begin") == Counter(
            unit for word, unit in lines if word == "end"
        )


def test_reports_checkpoints_and_transactions_arrive(space):
    spec = {"parameters": [{"name": "N", "type": "Integer"}], "retry": {"limit": 1, "backoff": "0s"}}
    space.apply(python_job(space, "work", REPORTING, **spec), run("r", "work", parameters={"N": 21}))
    status = space.finished("r")
    assert (status["phase"], status["attempt"], status["outputs"]) == ("Succeeded", 2, {"TWICE": 42})
    assert eventually(space.db.reported_messages) == ["kept at once", "resumed from half way"]
