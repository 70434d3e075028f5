"""Builds a held pod: an attempt's usual pod, with the gate ahead of all of the user's code.

An init container copies the gate program into a volume. Where it can, the gate then takes the place of each
container's command, and executes that command on its release. Otherwise it waits in an init container.
"""

import json
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urljoin, urlsplit

from rota.model.attempt import Attempt
from rota.model.prestart import Hold
from rota.model.report import MAX_MESSAGE_BYTES, termination_message_share
from rota.model.run import Run
from rota.policy.launch.pod_builder import (
    MESSAGE_SHARE_VARIABLE,
    Json,
    build_pod,
    variables_of,
    with_annotation_files,
)
from rota.policy.prestart.marks import GATE_NAME, HELD_LABEL, HOLD_ANNOTATION, RELEASE_ANNOTATION
from rota.policy.runs.identity import IDENTITY_ANNOTATION
from rota.policy.runs.names import digest
from rota.resources.job import JobSpec
from rota.resources.template import ROTA_DIRECTORY, count_containers

LONGEST_DEADLINE_SECONDS = 2**31 - 1

# Only these of Rota's variables can change while the Job and the schedule stay as they are.
_CHANGING_VARIABLES = ("ROTA_LAST_SUCCESS_TIME", "ROTA_REPORT_URL")
_GATE_DIRECTORY = "/var/run/rota-gate"
_GATE = f"{_GATE_DIRECTORY}/gate"
_GATE_IN_IMAGE = "/rota-gate"
_GATE_MOUNT = {"name": GATE_NAME, "mountPath": _GATE_DIRECTORY}
# The kubelet would run these while the container waits, or when a held pod is deleted.
_RUNS_USER_CODE = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle")
# With these, a gate's init container fails to start for the same causes as the user's container, and fits the
# same policies and quotas.
_COPIED_FIELDS = (
    "image",
    "imagePullPolicy",
    "env",
    "envFrom",
    "resources",
    "securityContext",
    "volumeMounts",
)
_DEADLINE_MARGIN = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class GateSettings:
    image: str | None
    """The image that holds the gate program. Without one, nothing is prestarted."""
    report_url: str


def gate_replaces_command(spec: JobSpec) -> bool:
    pod = spec.template["spec"]
    return not pod.get("initContainers") and all(
        container.get("command")
        and isinstance(container["command"], list)
        and not any(map(container.get, _RUNS_USER_CODE))
        for container in pod["containers"]
    )


def variables_for_release(run: Run, attempt: Attempt, spec: JobSpec, report_url: str) -> dict[str, str]:
    """Return the variables that the gate can set when it is released.

    That leaves out any that the template sets itself, or that the kubelet expands when it creates a container.
    """
    if not gate_replaces_command(spec):
        return {}
    containers, values = spec.template["spec"]["containers"], variables_of(run, attempt, spec, report_url)
    text = json.dumps(containers)
    own_names = {entry["name"] for container in containers for entry in container.get("env") or ()}
    return {
        name: values[name]
        for name in _CHANGING_VARIABLES
        if f"$({name})" not in text and name not in own_names
    }


def fingerprint(run: Run, attempt: Attempt, spec: JobSpec, report_url: str) -> str:
    """Return a digest that is equal for two attempts if one's held pod can be released for the other."""
    at_release = dict.fromkeys(variables_for_release(run, attempt, spec, report_url), "")
    fixed = variables_of(run, attempt, spec, report_url) | at_release
    return digest(run.key, attempt.spec or "", attempt.owner_uid or "", json.dumps(fixed, sort_keys=True))


def build_held_pod(run: Run, attempt: Attempt, spec: JobSpec, hold: Hold, gate: GateSettings) -> Json:
    usual = build_pod(run, attempt, spec, report_url=gate.report_url)
    metadata, pod = usual["metadata"], dict(usual["spec"])
    wait = _wait_command(gate.report_url)
    installer = _installer(pod, gate.image)
    if gate_replaces_command(spec):
        pod["initContainers"] = [installer]
        pod["containers"] = [
            _with_gate(container, [*wait, *container["command"]]) for container in pod["containers"]
        ]
    else:
        pod["initContainers"] = [installer, *_holders(pod, wait), *(pod.get("initContainers") or ())]
    if (share := termination_message_share(count_containers({"spec": pod}))) < MAX_MESSAGE_BYTES:
        pod["containers"] = [_with_message_share(container, share) for container in pod["containers"]]
    pod = with_annotation_files(pod, {"release": RELEASE_ANNOTATION})
    pod["volumes"].append({"name": GATE_NAME, "emptyDir": {}})
    if isinstance(deadline := pod.get("activeDeadlineSeconds"), int):
        # The deadline counts from the pod's start and can only be lowered, which the release does.
        held_for = hold.expire_time - attempt.create_time + _DEADLINE_MARGIN
        pod["activeDeadlineSeconds"] = min(
            deadline + round(held_for.total_seconds()), LONGEST_DEADLINE_SECONDS
        )
    annotations = {
        name: value
        for name, value in metadata["annotations"].items()
        if name not in (IDENTITY_ANNOTATION, RELEASE_ANNOTATION)
    }
    marks = {
        "labels": metadata["labels"] | {HELD_LABEL: "true"},
        "annotations": annotations | {HOLD_ANNOTATION: hold.model_dump_json()},
    }
    return usual | {"metadata": metadata | marks, "spec": pod}


def _with_message_share(container: Json, share: int) -> Json:
    """The gate's containers take their part of the room for termination messages too."""
    others = [entry for entry in container["env"] if entry["name"] != MESSAGE_SHARE_VARIABLE]
    return container | {"env": [{"name": MESSAGE_SHARE_VARIABLE, "value": str(share)}, *others]}


def _wait_command(report_url: str) -> list[str]:
    url = urlsplit(urljoin(report_url, "release"))
    # The gate does not speak TLS, so behind an https URL it relies on the annotation alone.
    host = url.hostname or "" if url.scheme == "http" else ""
    return [_GATE, "wait", ROTA_DIRECTORY, host, str(url.port or 80), url.path.replace("$", "$$")]


def _with_gate(container: Json, command: list[str]) -> Json:
    mounts = [*container["volumeMounts"], _GATE_MOUNT | {"readOnly": True}]
    return container | {"command": command, "volumeMounts": mounts}


def _installer(pod: Json, image: str | None) -> Json:
    """Build the init container that copies the gate. It meets the restricted Pod Security profile."""
    first = pod["containers"][0]
    security: Json = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    # The kubelet makes a token private to a user only if all of the pod's containers run as that user.
    user = ((pod.get("securityContext") or {}) | (first.get("securityContext") or {})).get("runAsUser")
    security |= {"runAsNonRoot": user != 0} | ({} if user is None else {"runAsUser": user})
    return {
        "name": GATE_NAME,
        "image": image,
        "command": [_GATE_IN_IMAGE, "install", _GATE],
        # The same resources keep the pod's total and its class of service as they are.
        "resources": first.get("resources") or {},
        "securityContext": security,
        "volumeMounts": [_GATE_MOUNT],
    }


def _holders(pod: Json, wait: list[str]) -> list[Json]:
    """Build an init container for each of the pod's images, so that all are pulled. The last one waits."""
    by_image = {
        str(container.get("image")): container
        for container in (*(pod.get("initContainers") or ()), *pod["containers"])
    }
    return [
        _with_gate(
            {"name": f"{GATE_NAME}-{number}"}
            | {field: container[field] for field in _COPIED_FIELDS if field in container},
            wait if number == len(by_image) else [_GATE, "pass"],
        )
        for number, container in enumerate(by_image.values(), start=1)
    ]
