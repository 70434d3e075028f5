"""Validates a Job's pod template.

Rota passes the template on whole, so it checks only the parts that it uses.
"""

import json
from itertools import chain
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, WithJsonSchema
from pydantic_core import ValidationError
from typing_extensions import TypedDict

from rota.resources.errors import SpecError

MAX_TEMPLATE_BYTES = 256 * 1024
MAX_TEMPLATE_DEPTH = 64
MAX_INIT_CONTAINERS = 64
# The API server refuses a larger request.
MAX_POD_BYTES = 3 * 1024 * 1024
ROTA_VOLUME = "rota"
WORKSPACE_VOLUME = "rota-workspace"
ROTA_DIRECTORY = "/var/run/rota"
_MUST_BE_NEVER = "must be Never: Rota makes each retry a new pod, see spec.retry"


class _Named(TypedDict):
    name: str


class _Mount(TypedDict):
    mountPath: str


class _Container(_Named, total=False):
    env: list[_Named] | None
    volumeMounts: list[_Mount] | None


class _Containers(TypedDict):
    containers: Annotated[list[_Container], Field(min_length=1)]


class _PodSpec(_Containers, total=False):
    initContainers: list[_Container] | None
    volumes: list[_Named] | None
    terminationGracePeriodSeconds: Annotated[int, Field(strict=True, ge=0, le=10**9)] | None


class _Metadata(TypedDict, total=False):
    labels: dict[str, str] | None
    annotations: dict[str, str] | None


class _Spec(TypedDict):
    spec: _PodSpec


class _Template(_Spec, total=False):
    metadata: _Metadata | None


_SHAPE = TypeAdapter(_Template)


def bytes_of(template: dict[str, Any]) -> int:
    return len(json.dumps(template, separators=(",", ":"), ensure_ascii=False).encode())


def count_containers(template: dict[str, Any]) -> int:
    return len(template["spec"]["containers"]) + len(template["spec"].get("initContainers") or ())


def check_depth(template: dict[str, Any], field: str = "template") -> None:
    """Raise SpecError if the template is nested too deeply to be copied and encoded safely."""
    level: list[Any] = [template]
    for _ in range(MAX_TEMPLATE_DEPTH):
        children = (parent.values() if isinstance(parent, dict) else parent for parent in level)
        level = [child for child in chain.from_iterable(children) if isinstance(child, (dict, list))]
    if level:
        raise SpecError(field, f"is nested too deeply; the limit is {MAX_TEMPLATE_DEPTH} levels")


def check_init_containers(template: dict[str, Any]) -> None:
    """Raise SpecError if there are too many. Each gets a copy of all of a run's variables."""
    if len(template["spec"].get("initContainers") or ()) > MAX_INIT_CONTAINERS:
        raise SpecError("template.spec.initContainers", f"must have at most {MAX_INIT_CONTAINERS} items")


def check_pod_size(template: dict[str, Any], values: dict[str, str]) -> None:
    """Raise SpecError if a copy of the values in each container would make the pod too large to be sent."""
    count = count_containers(template)
    if count * bytes_of(values) > MAX_POD_BYTES:
        raise SpecError(
            "parameters",
            f"must be at most {MAX_POD_BYTES // count} bytes as JSON, because {count} containers get them",
        )


def _validate_template(template: dict[str, Any]) -> dict[str, Any]:
    if (size := bytes_of(template)) > MAX_TEMPLATE_BYTES:
        raise ValueError(f"is {size} bytes as JSON; the limit is {MAX_TEMPLATE_BYTES}")
    if unknown := template.keys() - {"metadata", "spec"}:
        raise SpecError(min(unknown), "unknown field; a pod template has metadata and spec")
    try:
        _SHAPE.validate_python(template)
    except ValidationError as error:
        raise SpecError.first_of(error) from None
    pod = template["spec"]
    if pod.get("restartPolicy", "Never") != "Never":
        raise SpecError("spec.restartPolicy", _MUST_BE_NEVER)
    if any(volume["name"] == ROTA_VOLUME for volume in pod.get("volumes") or ()):
        raise SpecError(
            "spec.volumes",
            f'the name "{ROTA_VOLUME}" is taken by the volume at {ROTA_DIRECTORY}; choose another',
        )
    return template


_ANY_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}

PodTemplate = Annotated[
    dict[str, Any],
    AfterValidator(_validate_template),
    WithJsonSchema(
        {
            **_ANY_OBJECT,
            "required": ["spec"],
            "properties": {
                "spec": {
                    **_ANY_OBJECT,
                    "description": "The pod's spec. See `kubectl explain pod.spec`.",
                    "required": ["containers"],
                    "properties": {
                        "containers": {
                            "description": "The pod's containers, as in any pod.",
                            "type": "array",
                            "minItems": 1,
                            "maxItems": 32,
                            "items": _ANY_OBJECT,
                        },
                        "restartPolicy": {
                            "description": "Must be Never, which is also the default. Use spec.retry for retries.",
                            "type": "string",
                            "maxLength": 16,
                            "x-kubernetes-validations": [
                                {"rule": "self == 'Never'", "message": _MUST_BE_NEVER}
                            ],
                        },
                    },
                }
            },
        }
    ),
]


def check_max_memory(template: dict[str, Any] | None) -> None:
    """Raise SpecError if `retry.maxMemory` could not give the pods of this template more memory."""
    if template is None:
        raise SpecError("retry.maxMemory", "goes only with template, whose containers it gives more memory")
    if "memory" in resources_of(template["spec"], "limits") | resources_of(template["spec"], "requests"):
        raise SpecError(
            "retry.maxMemory",
            "raises the memory of containers, so remove that of the whole pod from the template",
        )


def resources_of(owner: dict[str, Any], part: str) -> dict[str, Any]:
    """Return the `limits` or the `requests` of a container or a pod. A template may have anything in their place."""
    resources = owner.get("resources")
    found = resources.get(part) if isinstance(resources, dict) else None
    return found if isinstance(found, dict) else {}
