"""Makes the checks of a pod that the API server fails most often, and that its schema cannot express.

The template must already have the types of Kubernetes' schema. Any field may be missing.
"""

from collections.abc import Collection, Iterable, Iterator

from rota.cli.validation import names
from rota.cli.validation.pod_parts import containers_in, mappings_in
from rota.client.errors import did_you_mean
from rota.kube.api import Json
from rota.policy.jobs.template_parameters import mentions_parameter
from rota.resources.errors import SpecError
from rota.resources.quantities import amount_of
from rota.resources.template import ROTA_DIRECTORY, ROTA_VOLUME, WORKSPACE_VOLUME

Mistakes = Iterator[SpecError]

_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_ONLY_FOR_SIDECARS = ("lifecycle", "livenessProbe", "readinessProbe", "startupProbe")
_PORTS = range(1, 65536)
_DNS_POLICIES = ("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None")
_TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def check_pod(template: Json) -> Mistakes:
    pod = template.get("spec", {})
    containers, volumes = list(containers_in(pod, "spec")), list(mappings_in(pod, "spec", "volumes"))
    yield from names.check_metadata(template.get("metadata", {}))
    yield from _check_names(containers)
    yield from _check_names(volumes)
    for path, volume in volumes:
        if len(sources := volume.keys() - {"name"}) > 1:
            yield SpecError(path, f"must have one source, but has {' and '.join(sorted(sources))}")
    volume_names = [volume["name"] for _, volume in volumes if "name" in volume]
    for path, container in containers:
        yield from _check_container(path, container)
        yield from _check_variables(path, container)
        yield from _check_mounts(path, container, volume_names)
        yield from _check_resources(f"{path}.resources", container.get("resources", {}))
    for path, container in mappings_in(pod, "spec", "initContainers"):
        for field in _ONLY_FOR_SIDECARS:
            if field in container and container.get("restartPolicy") != "Always":
                yield SpecError(f"{path}.{field}", "needs restartPolicy: Always in an init container")
    yield from _check_pod_settings(pod)


def _check_names(parts: Iterable[tuple[str, Json]]) -> Mistakes:
    seen = set()
    for path, part in parts:
        name = part.get("name", "")
        yield from names.check_dns_label(f"{path}.name", name)
        if name in seen:
            yield SpecError(f"{path}.name", f'"{name}" is used twice')
        seen.add(name)


def _check_container(path: str, container: Json) -> Mistakes:
    image = container.get("image", "")
    if not image:
        yield SpecError(f"{path}.image", "is required")
    elif image != image.strip():
        yield SpecError(f"{path}.image", "must not begin or end with a space or a line break")
    for field, choices in (
        ("imagePullPolicy", ("Always", "IfNotPresent", "Never")),
        ("terminationMessagePolicy", ("File", "FallbackToLogsOnError")),
    ):
        yield from names.check_choice(f"{path}.{field}", container.get(field), choices)
    for port_path, port in mappings_in(container, path, "ports"):
        if port.get("containerPort") not in _PORTS:
            yield SpecError(f"{port_path}.containerPort", "must be from 1 to 65535")
        yield from names.check_choice(f"{port_path}.protocol", port.get("protocol"), ("TCP", "UDP", "SCTP"))
    security = container.get("securityContext", {})
    if security.get("privileged") and security.get("allowPrivilegeEscalation") is False:
        field = f"{path}.securityContext.allowPrivilegeEscalation"
        yield SpecError(field, "cannot be false in a privileged container")


def _check_variables(path: str, container: Json) -> Mistakes:
    for variable_path, variable in mappings_in(container, path, "env"):
        if not variable.get("name") or "=" in variable["name"]:
            yield SpecError(f"{variable_path}.name", "must not be empty or contain '='")
        if "valueFrom" in variable and variable.get("value"):
            yield SpecError(f"{variable_path}.valueFrom", "cannot be used together with value")
        elif "valueFrom" in variable and len(variable["valueFrom"]) != 1:
            yield SpecError(f"{variable_path}.valueFrom", "must have exactly one source")
    for source_path, source in mappings_in(container, path, "envFrom"):
        if ("configMapRef" in source) == ("secretRef" in source):
            yield SpecError(source_path, "must have either configMapRef or secretRef")


def _check_mounts(path: str, container: Json, volume_names: Collection[str]) -> Mistakes:
    used_paths = set()
    for mount_path, mount in mappings_in(container, path, "volumeMounts"):
        name, directory = mount.get("name", ""), mount.get("mountPath", "")
        if name not in (*volume_names, ROTA_VOLUME, WORKSPACE_VOLUME):
            hint = did_you_mean(name, volume_names)
            yield SpecError(f"{mount_path}.name", f'the pod has no volume "{name}"{hint}')
        if not directory:
            yield SpecError(f"{mount_path}.mountPath", "is required")
        elif directory == ROTA_DIRECTORY:
            yield SpecError(f"{mount_path}.mountPath", "is where Rota mounts its own volume")
        elif directory in used_paths:
            yield SpecError(f"{mount_path}.mountPath", "is used twice in this container")
        used_paths.add(directory)
        if mount.get("subPath") and mount.get("subPathExpr"):
            yield SpecError(f"{mount_path}.subPathExpr", "cannot be used together with subPath")
        for field in ("subPath", "subPathExpr"):
            if mount.get(field, "").startswith("/") or ".." in mount.get(field, "").split("/"):
                yield SpecError(f"{mount_path}.{field}", "must be a relative path without '..'")


def _check_resources(path: str, resources: Json) -> Mistakes:
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    for field, amounts in (("limits", limits), ("requests", requests)):
        for name, quantity in amounts.items():
            if "/" not in name and not name.startswith("hugepages-"):
                yield from names.check_choice(f"{path}.{field}.{name}", name, _RESOURCES)
            if not mentions_parameter(quantity) and amount_of(quantity) < 0:
                yield SpecError(f"{path}.{field}.{name}", "must not be negative")
    for name, quantity in requests.items():
        is_known = name in limits and not (mentions_parameter(quantity) or mentions_parameter(limits[name]))
        if is_known and amount_of(quantity) > amount_of(limits[name]):
            yield SpecError(f"{path}.requests.{name}", f"must not exceed the limit of {limits[name]}")


def _check_pod_settings(pod: Json) -> Mistakes:
    yield from names.check_labels("spec.nodeSelector", pod.get("nodeSelector", {}))
    yield from names.check_choice("spec.dnsPolicy", pod.get("dnsPolicy"), _DNS_POLICIES)
    for field in ("serviceAccountName", "priorityClassName"):
        if pod.get(field) and not names.is_subdomain(pod[field]):
            yield SpecError(f"spec.{field}", "must consist of lower-case letters, digits, '-' and '.'")
    if pod.get("activeDeadlineSeconds", 1) < 1:
        yield SpecError("spec.activeDeadlineSeconds", "must be at least 1")
    if pod.get("ephemeralContainers"):
        yield SpecError("spec.ephemeralContainers", "cannot be set when a pod is created")
    for path, toleration in mappings_in(pod, "spec", "tolerations"):
        operator = toleration.get("operator")
        yield from names.check_choice(f"{path}.effect", toleration.get("effect"), _TAINT_EFFECTS)
        # Newer clusters may also allow the comparisons Lt and Gt.
        if operator not in ("Lt", "Gt"):
            yield from names.check_choice(f"{path}.operator", operator, ("Equal", "Exists"))
        if operator == "Exists" and toleration.get("value"):
            yield SpecError(f"{path}.value", "must be empty when the operator is Exists")
        if operator != "Exists" and not toleration.get("key"):
            yield SpecError(f"{path}.operator", "must be Exists when there is no key")
