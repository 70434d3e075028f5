"""Decides how much memory an attempt gets under `retry.maxMemory`. Sizes are in bytes, by container."""

from collections.abc import Mapping
from typing import Any

from rota.model.attempt import Attempt
from rota.model.copying import replace
from rota.model.job import Job, LearnedMemory
from rota.model.pod import Container
from rota.model.run import Result
from rota.resources.job import JobSpec
from rota.resources.quantities import bytes_in, format_bytes
from rota.resources.template import resources_of

Json = dict[str, Any]


def after_out_of_memory(
    attempt: Attempt, result: Result, killed: Container, spec: JobSpec | None
) -> tuple[Attempt, Result]:
    """Give an attempt that ended as OOMKilled its `next_memory`, or else have its result say why it has none."""
    if (most := _most_memory(spec)) is None:
        return attempt, result
    cause = f"Container {killed.name} ran out of memory"
    if killed.exceeded_memory is None:
        message = f"{cause}, and has no memory limit that retry.maxMemory could raise; give it one"
    elif killed.exceeded_memory >= most:
        message = f"{cause} at {format_bytes(killed.exceeded_memory)}; raise retry.maxMemory"
    else:
        size = min(2 * killed.exceeded_memory, most)
        attempt = replace(attempt, next_memory=(attempt.memory or {}) | {killed.name: size})
        message = f"{cause} at {format_bytes(killed.exceeded_memory)}, so its next attempt gets {format_bytes(size)}"
    return attempt, replace(result, message=message)


def for_attempt(previous: Attempt | None, job: Job, spec: JobSpec | None) -> dict[str, int] | None:
    """Return the raised limits of a shard's next attempt. `previous` is its last one."""
    if _most_memory(spec) is None:
        return None
    of_shard = (previous.next_memory or previous.memory) if previous else None
    return _within_most(_larger_of(learned(job.learned_memory, spec), of_shard or {}), spec) or None


def learned(known: LearnedMemory | None, spec: JobSpec | None) -> dict[str, int]:
    """Return the raised limits with which a Job's runs start."""
    if known is None or spec is None or known.template_digest != spec.template_digest:
        return {}
    return _within_most(known.limits, spec)


def after_success(job: Job, spec: JobSpec | None, attempt: Attempt, own_spec: JobSpec) -> Job:
    """Have the Job's later runs start with the memory of this attempt, unless the template has changed since."""
    if spec is None or spec.template_digest != own_spec.template_digest:
        return job
    limits = _larger_of(learned(job.learned_memory, spec), attempt.memory or {})
    return replace(job, learned_memory=LearnedMemory(spec.template_digest, limits))


def with_memory(template: Json, limits: Mapping[str, int]) -> Json:
    """Return the template with these limits. A request grows in proportion, so that the node has room for it."""
    pod = dict(template["spec"])
    for field in ("initContainers", "containers"):
        if pod.get(field):
            pod[field] = [
                _with_limit(container, limits.get(container["name"], 0)) for container in pod[field]
            ]
    return template | {"spec": pod}


def as_quantities(limits: Mapping[str, int] | None) -> dict[str, str] | None:
    return {name: format_bytes(size) for name, size in limits.items()} if limits else None


def _with_limit(container: Json, size: int) -> Json:
    limits = resources_of(container, "limits")
    requests = resources_of(container, "requests")
    written_limit = bytes_in(limits.get("memory"))
    written_request = bytes_in(requests.get("memory"))
    if size <= (written_limit or written_request or 0):
        return container
    resources = (container.get("resources") or {}) | {"limits": limits | {"memory": format_bytes(size)}}
    if written_limit and written_request:
        resources["requests"] = requests | {"memory": format_bytes(written_request * size // written_limit)}
    return container | {"resources": resources}


def _most_memory(spec: JobSpec | None) -> int | None:
    return bytes_in(spec.retry.max_memory) if spec and spec.retry.max_memory else None


def _within_most(limits: Mapping[str, int], spec: JobSpec | None) -> dict[str, int]:
    most = _most_memory(spec)
    return {name: min(size, most) for name, size in limits.items()} if most else {}


def _larger_of(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in (*first, *second)}
