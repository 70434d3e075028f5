"""Builds the pod template of a task from an Argo `container` or `script` template."""

import shlex
from collections.abc import Mapping
from typing import Any

from rota.importers.argo.fields import Fields, as_text
from rota.importers.argo.steps import PodTask
from rota.importers.argo.values import PhaseOf, Piece, Reference, Value, read_value
from rota.importers.conversion import Json, Warn, without_defaults
from rota.resources.errors import SpecError

_POD_FIELDS = (
    "affinity",
    "automountServiceAccountToken",
    "dnsConfig",
    "dnsPolicy",
    "hostAliases",
    "hostNetwork",
    "imagePullSecrets",
    "nodeSelector",
    "priorityClassName",
    "schedulerName",
    "securityContext",
    "serviceAccountName",
    "tolerations",
)
_SCRATCH = {"name": "argo-scratch", "mountPath": "/var/run/argo"}
_SCRIPT_FILE, _PRINTED_FILE, _STATUS_FILE = (
    f"{_SCRATCH['mountPath']}/{name}" for name in ("script", "printed", "status")
)
# This prints a file as a JSON string. As in Argo, the last line break is left out.
_QUOTE_FUNCTION = r"""quote() {
  tr -d '\000-\010\013-\037' < "$1" | sed 's/[\\"]/\\&/g; s/	/\\t/g' |
    awk 'BEGIN { printf "\"" } { printf "%s%s", (NR > 1 ? "\\n" : ""), $0 } END { printf "\"" }'
}"""


class PodBuilder:
    """Builds one task's template. Afterwards, `references` has the flow's values that its pods need as variables."""

    def __init__(self, task: PodTask, specs: list[Fields], warn: Warn) -> None:
        """`specs` are the workflow's spec and that of its WorkflowTemplate. The first that has a field wins."""
        self._task, self._specs, self._warn = task, specs, warn
        self.references: dict[str, None] = {}

    def build(self) -> Json:
        template = self._task.template
        pod: Json = {}
        for source in (*reversed(self._specs), template):
            if name := source.get("podPriorityClassName", str):
                pod["priorityClassName"] = name
            pod |= {field: value for field in _POD_FIELDS if (value := source.get(field, object)) is not None}
        volumes = [volume for source in (*self._specs, template) for volume in _mappings(source, "volumes")]
        sidecars = [sidecar | {"restartPolicy": "Always"} for sidecar in _mappings(template, "sidecars")]
        init_containers = [
            self._container(container) for container in (*_mappings(template, "initContainers"), *sidecars)
        ]
        main = self._main_container()
        if _SCRATCH in main.get("volumeMounts", ()):
            volumes.append({"name": _SCRATCH["name"], "emptyDir": {}})
        metadata: Json = {}
        for source in (
            *(spec.part("podMetadata") for spec in reversed(self._specs)),
            template.part("metadata"),
        ):
            for field in ("labels", "annotations"):
                metadata[field] = metadata.get(field, {}) | (source.get(field, dict) or {})
        spec = self._fixed(pod | without_defaults(volumes=volumes)) | without_defaults(
            initContainers=init_containers
        )
        return without_defaults(
            metadata=self._fixed(without_defaults(**metadata)), spec=spec | {"containers": [main]}
        )

    def _main_container(self) -> Json:
        template, outputs = self._task.template, self._task.outputs
        kind = "script" if "script" in template else "container"
        written = dict(template.get(kind, dict) or {})
        source = written.pop("source", None) if kind == "script" else None
        container = {"name": "main"} | self._container(written) | {"name": "main"}
        if source is None and not outputs:
            return container
        if not container.get("command"):
            raise template.error(f"{kind}.command", "is required, to run a script or to pass on outputs")
        self._warn(
            "scripts and outputs use a shell wrapper, so their images need sh; outputs also need tr, sed and awk"
        )
        if outputs:
            self._warn(
                "outputs go through the termination message, which holds 4 KiB; post larger ones as a report"
            )
        if source is not None:
            # Argo writes the script to a file, so the kubelet must not expand what it has besides Argo's variables.
            script = "".join(
                piece.replace("$", "$$") if isinstance(piece, str) else self._variable(piece)
                for piece in self._read(as_text(source))
            )
            container["env"] = [*container.get("env", ()), {"name": "ARGO_SCRIPT", "value": script}]
            container["args"] = [*container.get("args", ()), _SCRIPT_FILE]
        wrapper = _wrapper(outputs, has_script=source is not None).replace("$(", "$$(")
        container["command"] = ["sh", "-c", wrapper, "sh", *container["command"]]
        container["volumeMounts"] = [*container.get("volumeMounts", ()), _SCRATCH]
        return container

    def _container(self, written: Json) -> Json:
        """The kubelet can fill in a value only in `command`, `args` and the values of `env`."""
        path = self._task.template.path
        container = {key: value for key, value in written.items() if value is not None}
        if container.pop("mirrorVolumeMounts", None):
            self._warn(f"{path}: mirrorVolumeMounts is not kept")
        for field in ("command", "args", "env", "volumeMounts"):
            if not isinstance(container.get(field, []), list):
                raise SpecError(path, f"a container's {field} must be a list")
        return {
            field: [self._at_runtime(as_text(word)) for word in value]
            if field in ("command", "args")
            else list(map(self._env_entry, value))
            if field == "env"
            else self._fixed(value)
            for field, value in container.items()
        }

    def _env_entry(self, entry: object) -> object:
        if isinstance(entry, dict) and entry.get("value") is not None:
            return self._fixed(entry | {"value": ""}) | {"value": self._at_runtime(as_text(entry["value"]))}
        return self._fixed(entry)

    def _at_runtime(self, text: str) -> str:
        return "".join(
            piece if isinstance(piece, str) else self._variable(piece) for piece in self._read(text)
        )

    def _variable(self, piece: Reference | PhaseOf) -> str:
        if isinstance(piece, PhaseOf):
            raise SpecError(
                self._task.template.path, "is given the status of a step, which only `when` can use"
            )
        if not piece.only_in_pod:
            self.references[piece.name] = None
        return f"$({piece.name})"

    def _fixed(self, value: Any) -> Any:
        """Fills in the variables in fields that must be known before the pod is created."""
        if isinstance(value, dict):
            return {key: self._fixed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._fixed, value))
        return (
            "".join(self._fixed_piece(piece, value) for piece in self._read(value))
            if isinstance(value, str)
            else value
        )

    def _fixed_piece(self, piece: Piece, text: str) -> str:
        if isinstance(piece, str):
            return piece
        if isinstance(piece, PhaseOf) or piece.default is None:
            cause = f'"{text[:80]}" is not known before the pod starts; only command, args and env can use such a value'
            raise SpecError(self._task.template.path, cause)
        self._warn(f"outside command, args and env, the parameter {piece.name} always has its default")
        return piece.default

    def _read(self, text: str) -> Value:
        return read_value(text, self._task.scope, self._task.template.path)


def _mappings(source: Fields, field: str) -> list[Json]:
    entries = source.get(field, list) or []
    if not all(isinstance(entry, dict) for entry in entries):
        raise source.error(field, "must be a list of mappings")
    return entries


def _wrapper(outputs: Mapping[str, str | None], *, has_script: bool) -> str:
    """Returns a shell script that runs its arguments, and then reports the outputs in the termination message."""
    lines = [f'printf %s "$ARGO_SCRIPT" > {_SCRIPT_FILE}'] if has_script else []
    if not outputs:
        return "\n".join([*lines, 'exec "$@"'])
    entries = ", ".join(f'"{name}": %s' for name in outputs)
    values = " ".join(f'"$(quote {shlex.quote(path or _PRINTED_FILE)})"' for path in outputs.values())
    return "\n".join(
        [
            *lines,
            _QUOTE_FUNCTION,
            f'{{ "$@"; echo $? > {_STATUS_FILE}; }} | tee {_PRINTED_FILE}',
            f"printf '{{\"outputs\": {{{entries}}}}}' {values} > /dev/termination-log",
            f'exit "$(cat {_STATUS_FILE})"',
        ]
    )
