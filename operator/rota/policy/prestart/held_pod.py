"""Builds a held pod: an attempt's usual pod, with the gate ahead of all of the user's code.

An init container copies the gate program into a volume. Where it can, the gate then takes the place of each
container's command, and executes that command on its release. Otherwise it waits in an init container.
"""

import json
from dataclasses import dataclass
from datetime import timedelta
from pathlib import PurePosixPath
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
from rota.policy.prestart.marks import (
    GATE_DIRECTORY,
    GATE_NAME,
    GATE_PROGRAM,
    GATE_VERSION,
    HELD_LABEL,
    HOLD_ANNOTATION,
    RELEASE_ANNOTATION,
)
from rota.policy.runs.identity import IDENTITY_ANNOTATION
from rota.policy.runs.names import digest
from rota.resources.job import JobSpec
from rota.resources.template import ROTA_DIRECTORY, ROTA_VOLUME, count_containers

LONGEST_DEADLINE_SECONDS = 2**31 - 1

# Only these of Rota's variables can change while the Job and the schedule stay as they are.
_CHANGING_VARIABLES = ("ROTA_LAST_SUCCESS_TIME", "ROTA_REPORT_URL")
_GATE_IN_IMAGE = "/rota-gate"
_GATE_MOUNT = {"name": GATE_NAME, "mountPath": GATE_DIRECTORY}
_DEFAULT_MESSAGE_FILE = "/dev/termination-log"
# The kubelet would run these while the container waits, or when a held pod is deleted.
_RUNS_USER_CODE = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle")
# With these, a gate's init container fails to start for the same causes as the user's container, and fits the
# same policies and quotas. Mounts are not among them, because the kubelet creates a `subPath` that is missing.
_COPIED_FIELDS = ("image", "imagePullPolicy", "env", "envFrom", "resources", "securityContext")
# Admission policies disagree about these, so the installer takes them from a container that the policies accept.
_COPIED_SECURITY_FIELDS = (
    "runAsUser",
    "runAsGroup",
    "runAsNonRoot",
    "seccompProfile",
    "appArmorProfile",
    "seLinuxOptions",
)
_DEADLINE_MARGIN = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class GateSettings:
    image: str | None
    """The image that holds the gate program. Without one, nothing is prestarted."""
    report_url: str


def gate_replaces_command(spec: JobSpec) -> bool:
    pod = spec.pod_template["spec"]
    return not pod.get("initContainers") and all(map(_can_start_early, pod["containers"]))


def _can_start_early(container: Json) -> bool:
    """Whether the container's command would find everything the same if the container was created long before."""
    has_command = container.get("command") and isinstance(container["command"], list)
    if not has_command or any(map(container.get, _RUNS_USER_CODE)):
        return False
    return not _reads_variables_at_creation(container) and not _enters_volume_at_creation(container)


def _reads_variables_at_creation(container: Json) -> bool:
    """Whether the container has variables from a Secret, a ConfigMap or a file, which may change during the hold."""
    references = [entry.get("valueFrom") for entry in container.get("env") or ()]
    sources = {source for reference in references if isinstance(reference, dict) for source in reference}
    return bool(container.get("envFrom") or sources - {"fieldRef", "resourceFieldRef"})


def _enters_volume_at_creation(container: Json) -> bool:
    """Whether the node looks up a path inside a volume for the container, and creates that path if it is missing."""
    mounts = container.get("volumeMounts") or ()
    if any(mount.get("subPath") or mount.get("subPathExpr") for mount in mounts):
        return True
    mount_paths = [PurePosixPath(str(mount.get("mountPath"))) for mount in mounts]
    paths = [*mount_paths, PurePosixPath(str(container.get("workingDir")))]
    return not set(mount_paths).isdisjoint(parent for path in paths for parent in path.parents)


def variables_for_release(run: Run, attempt: Attempt, spec: JobSpec, report_url: str) -> dict[str, str]:
    """Return the variables that the gate can set when it is released.

    That leaves out any that the template sets itself, or that the kubelet expands when it creates a container.
    """
    if not gate_replaces_command(spec):
        return {}
    containers = spec.pod_template["spec"]["containers"]
    values = variables_of(run, attempt, spec, report_url)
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
    values = json.dumps([fixed, attempt.memory] if attempt.memory else fixed, sort_keys=True)
    return digest(GATE_VERSION, run.key, attempt.spec or "", attempt.owner_uid or "", values)


def build_held_pod(run: Run, attempt: Attempt, spec: JobSpec, hold: Hold, gate: GateSettings) -> Json:
    usual = build_pod(run, attempt, spec, report_url=gate.report_url)
    metadata = usual["metadata"]
    pod = dict(usual["spec"])
    wait = _wait_command(gate.report_url, hold)
    installer = _installer(pod, gate.image)
    if gate_replaces_command(spec):
        pod["initContainers"] = [installer]
        pod["containers"] = [_behind_gate(container, wait) for container in pod["containers"]]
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


def _wait_command(report_url: str, hold: Hold) -> list[str]:
    """Return the gate's command line, up to the file of the termination message."""
    url = urlsplit(urljoin(report_url, "release"))
    # The gate does not speak TLS, so behind an https URL it relies on the annotation alone.
    host = url.hostname or "" if url.scheme == "http" else ""
    address = [host, str(url.port or 80), url.path.replace("$", "$$")]
    return [GATE_PROGRAM, "wait", ROTA_DIRECTORY, *address, str(int(hold.due_time.timestamp()))]


def _behind_gate(container: Json, wait: list[str]) -> Json:
    message_file = str(container.get("terminationMessagePath") or _DEFAULT_MESSAGE_FILE)
    return _with_gate(container, [*wait, message_file.replace("$", "$$"), *container["command"]])


def _with_gate(container: Json, command: list[str]) -> Json:
    mounts = [*container["volumeMounts"], _GATE_MOUNT | {"readOnly": True}]
    return container | {"command": command, "volumeMounts": mounts}


def _installer(pod: Json, image: str | None) -> Json:
    """Build the init container that copies the gate. It meets any Pod Security profile that the template meets."""
    first = pod["containers"][0]
    security: Json = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
    }
    # The kubelet also makes a token private to a user only if all of the pod's containers run as that user.
    own = first.get("securityContext") or {}
    security |= {field: own[field] for field in _COPIED_SECURITY_FIELDS if field in own}
    return {
        "name": GATE_NAME,
        "image": image,
        "command": [_GATE_IN_IMAGE, "install", GATE_VERSION, GATE_PROGRAM],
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
    holders = []
    for number, container in enumerate(by_image.values(), start=1):
        holder = {field: container[field] for field in _COPIED_FIELDS if field in container}
        holder["name"] = f"{GATE_NAME}-{number}"
        holder["volumeMounts"] = [
            mount for mount in container["volumeMounts"] if mount.get("name") == ROTA_VOLUME
        ]
        is_last = number == len(by_image)
        holders.append(
            _with_gate(holder, [*wait, _DEFAULT_MESSAGE_FILE] if is_last else [GATE_PROGRAM, "pass"])
        )
    return holders
