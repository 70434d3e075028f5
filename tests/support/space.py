"""Gives one test its own namespace and database, and manages the operators that the test starts on them."""

import secrets
import threading
from contextlib import suppress

from sandbox.client import Client, RefusedError, path_of
from sandbox.operator_process import OperatorProcess, metrics_token
from tests.support.database import Database
from tests.support.forking import ForkedOperator
from tests.support.objects import core, instant, variables
from tests.support.waiting import eventually

FINISHED = ("Succeeded", "Warning", "Failed", "Stopped", "Skipped")
MERGE = "application/merge-patch+json"


class Space:
    def __init__(self, box, directory):
        self.box, self._directory = box, directory
        self.client = Client(box.kubeconfig)
        self.name = f"test-{secrets.token_hex(4)}"
        self.database_url = box.postgres.create_database()
        self.operators = []
        self.expected_errors = []
        """An error in an operator's log fails the test, unless it contains one of these strings."""
        self.client.apply(core("Namespace", self.name))
        self.apply(core("ServiceAccount", "default"))

    def start_operator(self, *, until="Leading", **settings):
        defaults = {
            "kubeconfig": self.box.kubeconfig,
            "database_url": self.database_url,
            "host": self.box.host_address,
            "namespace": self.name,
            "watch_namespaces": self.name,
        }
        kind = OperatorProcess if "command" in settings else ForkedOperator
        operator = kind(self._directory / f"{self.name}-{len(self.operators)}.log", **defaults | settings)
        operator.metrics_token = metrics_token(self.box.kubeconfig)
        self.operators.append(operator)
        if until:
            operator.wait_for(until)
        return operator

    @property
    def operator(self):
        return self.operators[-1]

    @property
    def db(self):
        return Database(self.database_url)

    def close(self):
        for operator in self.operators:
            operator.kill()
            print(f"--- {operator.log.name}\n{operator.log.read_text()[-6000:]}")
        # Deleting the namespace would cost the API server more than the test did.
        for plural in ("jobschedules", "jobtriggers", "jobruns", "jobs", "jobpools", "jobworkers", "pods"):
            self.client.send("DELETE", f"{self.path(plural)}?gracePeriodSeconds=1")
        entries = [entry for operator in self.operators for entry in operator.entries()]
        errors = [
            entry for entry in entries if entry["level"] in ("error", "critical") or "exception" in entry
        ]
        # A machine that runs many tests at once can be slower than the database's timeouts allow.
        expected = [*self.expected_errors, "statement timeout"]
        assert [entry for entry in errors if not any(part in str(entry) for part in expected)] == []
        assert self.db.miscounted() == []

    # Objects

    def path(self, plural, name=""):
        return path_of(plural, self.name, name)

    def apply(self, *bodies):
        return [self.client.apply(body, self.name) for body in bodies][-1]

    def get(self, plural, name):
        return self.client.get(self.path(plural, name))

    def list(self, plural, selector=""):
        return self.client.get(f"{self.path(plural)}?labelSelector={selector}")["items"]

    def patch(self, plural, name, **patch):
        return self.client.request("PATCH", self.path(plural, name), patch, MERGE)

    def annotate(self, plural, name, annotations):
        return self.patch(plural, name, metadata={"annotations": annotations})

    def delete(self, plural, name, **options):
        return self.client.request("DELETE", self.path(plural, name), options)

    def kubectl(self, *arguments, **options):
        return self.box.kubectl("--namespace", self.name, *arguments, **options)

    def events(self, name):
        return [event for event in self.list("events") if event["involvedObject"]["name"] == name]

    # Statuses

    def status(self, plural, name):
        return (self.get(plural, name) or {}).get("status", {})

    def wait(self, plural, name, condition=None, **fields):
        """Wait until the object's status has these fields and meets the condition, and return the status."""

        def matching():
            status = self.status(plural, name)
            has_fields = all(status.get(field) == value for field, value in fields.items())
            return status and has_fields and (condition is None or condition(status)) and status

        return eventually(matching, describe=lambda: f"{name}: {fields}, but {self.status(plural, name)}")

    def finished(self, name, plural="jobruns"):
        return self.wait(plural, name, lambda status: status["phase"] in FINISHED)

    def ready(self, plural, name, reason="Valid"):
        """Wait until the Ready condition has this reason for the current spec, and return the condition."""
        generation = self.get(plural, name)["metadata"]["generation"]
        status = self.wait(
            plural,
            name,
            lambda status: status["conditions"][0]["reason"] == reason,
            observedGeneration=generation,
        )
        return status["conditions"][0]

    # Pods

    def pods(self, run=None):
        """Return the pods of one run, or of all runs, oldest first."""
        found = self.list("pods", f"rota.dev/run={run}" if run else "rota.dev/run")
        return sorted(found, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))

    def pod_of(self, run, attempt=1):
        def found():
            return next(
                (pod for pod in self.pods(run) if variables(pod)["ROTA_ATTEMPT"] == str(attempt)), None
            )

        return eventually(found, describe=lambda: f"no pod for {run}: {self.status('jobruns', run)}")

    def open_pods(self):
        return [pod for pod in self.pods() if pod["status"]["phase"] not in ("Succeeded", "Failed")]

    def log(self, pod_name):
        with suppress(RefusedError):
            return self.client.send("GET", f"{self.path('pods', pod_name)}/log").decode()
        return ""

    def running(self, run, word="hello"):
        """Wait until the run's pod has logged this word, and return the pod."""
        name = self.wait("jobruns", run, phase="Running")["podName"]
        eventually(lambda: word in self.log(name))
        return self.get("pods", name)

    def end_pod(self, pod, exit_code=0, message="", *, reason=None, image_id=""):
        """Mark a pod of an `unplaced_job` as ended, as a kubelet would."""
        state = {"exitCode": exit_code, "message": message, "startedAt": instant(), "finishedAt": instant()}
        state |= {"reason": reason} if reason else {}
        statuses = [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": image_id,
                "ready": False,
                "restartCount": 0,
            }
            | {"state": {"terminated": state}}
            for container in pod["spec"]["containers"]
        ]
        status = {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": statuses}
        path = path_of("pods", pod["metadata"]["namespace"], f"{pod['metadata']['name']}/status")
        self.client.request("PATCH", path, {"status": status}, MERGE)

    def watch_pods(self, *, end_at_once=False):
        return PodWatch(self, end_at_once)


class PodWatch:
    """Records the namespace's pods with a watch of its own, independently of Rota."""

    def __init__(self, space, end_at_once):
        self.created = []
        self.most_at_once = 0
        self._space, self._end_at_once, self._open = space, end_at_once, set()
        version = space.client.get(space.path("pods"))["metadata"]["resourceVersion"]
        threading.Thread(target=self._follow, args=[version], daemon=True).start()

    def values(self, variable):
        return [variables(pod)[variable] for pod in self.created]

    def _follow(self, version):
        with suppress(Exception):  # The watch breaks when the test's cluster stops.
            for event in self._space.client.watch(self._space.path("pods"), resourceVersion=version):
                self._see(event["type"], event["object"])

    def _see(self, change, pod):
        states = [
            container_status["state"] for container_status in pod["status"].get("containerStatuses", ())
        ]
        if change == "DELETED" or (states and all("terminated" in state for state in states)):
            self._open.discard(pod["metadata"]["uid"])
        elif change == "ADDED":
            self._open.add(pod["metadata"]["uid"])
            self.most_at_once = max(self.most_at_once, len(self._open))
            self.created.append(pod)
            if self._end_at_once:
                with suppress(RefusedError):
                    self._space.end_pod(pod)
