"""Builds flows, and drives one cycle in a cluster."""

import json

from tests.support.objects import resource, variables
from tests.support.space import FINISHED
from tests.support.waiting import eventually


def flow(name, *tasks, **spec):
    return resource("JobFlow", name, {"tasks": tasks, **spec})


class Cycle:
    def __init__(self, space, name):
        self.space, self.name = space, name

    @classmethod
    def start(cls, space, name, flow_name, **spec):
        space.apply(resource("JobFlowRun", name, {"flowName": flow_name, **spec}))
        return cls(space, name)

    def wait(self, condition=None, **fields):
        return self.space.wait("jobflowruns", self.name, condition, **fields)

    def finished(self):
        return self.wait(lambda status: status["phase"] in FINISHED)

    def tasks(self):
        return {task["name"]: task for task in self.space.status("jobflowruns", self.name).get("tasks", ())}

    def task(self, name, **fields):
        """Returns the task's status once it has these fields."""

        def matching():
            shown = self.tasks().get(name, {})
            return fields.items() <= shown.items() and shown

        return eventually(matching, describe=lambda: f"{name}: {fields}, but {self.tasks()}")

    def ask(self, action, task, **fields):
        """Add an action to the cycle, and return its position in the list of actions."""
        asked = self.space.get("jobflowruns", self.name)["spec"].get("actions", [])
        self.set(actions=[*asked, {"action": action, **fields} | ({"task": task} if task else {})])
        return len(asked)

    def act(self, action, task, **fields):
        """Add an action to the cycle, wait until Rota has handled it, and return its outcome."""
        index = self.ask(action, task, **fields)
        return self.wait(lambda status: len(status.get("actions", ())) > index)["actions"][index]

    def set(self, **spec):
        self.space.patch("jobflowruns", self.name, spec=spec)

    def pods(self, task=None):
        return self.space.list(
            "pods", f"rota.dev/flow-run={self.name}" + (f",rota.dev/task={task}" if task else "")
        )

    def pod(self, task, revision=1, **wanted):
        """Returns the task's pod that has not ended."""
        wanted["ROTA_REVISION"] = str(revision)

        def found():
            waiting = (pod for pod in self.pods(task) if pod["status"]["phase"] in ("Pending", "Running"))
            return next((pod for pod in waiting if wanted.items() <= variables(pod).items()), None)

        return eventually(
            found, describe=lambda: f"no pod for {task}: {self.space.status('jobflowruns', self.name)}"
        )

    def play(self, task, exit_code=0, *, revision=1, **report):
        """Ends the task's pod, and returns the variables that it had."""
        pod = self.pod(task, revision)
        self.space.end_pod(pod, exit_code, json.dumps(report) if report else "")
        return variables(pod)
