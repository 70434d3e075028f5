"""Builds the objects that tests apply."""

from datetime import UTC, datetime, timedelta

IMAGE = "busybox:1.37"
# This script traps SIGTERM, because the first process of a container ignores that signal by default.
UNTIL_TOLD = "trap 'echo bye; exit 0' TERM; echo hello; while true; do sleep 0.1; done"


def resource(kind, name, spec, **metadata):
    return {
        "apiVersion": "rota.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def container(script, name="main", image=IMAGE, **fields):
    return {"name": name, "image": image, "command": ["sh", "-c", script], **fields}


def job(name, script="true", *, pod=None, **spec):
    """Build a Job that runs a shell script. `pod` holds further fields of the pod's spec."""
    template = {"spec": {"containers": [container(script)], **(pod or {})}}
    return resource("Job", name, {"template": template, **spec})


def unplaced_job(name, *, pod=None, **spec):
    """Build a Job whose pods are never scheduled, so that the test can end them itself with `Space.end_pod`."""
    return job(name, pod={"schedulerName": "the-test", **(pod or {})}, **spec)


def schedule(name, job_name, **spec):
    return resource("JobSchedule", name, {"jobName": job_name, **spec})


def run(name, job_name, **spec):
    return resource("JobRun", name, {"jobName": job_name, **spec})


def pool(name, **spec):
    return resource("JobPool", name, spec)


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def instant(seconds_from_now=0):
    return (datetime.now(UTC) + timedelta(seconds=seconds_from_now)).strftime("%Y-%m-%dT%H:%M:%SZ")


def variables(pod):
    return {variable["name"]: variable.get("value") for variable in pod["spec"]["containers"][0]["env"]}
