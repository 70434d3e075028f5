"""Converts the JSON of one of Rota's objects into a CustomObject, whatever the API server has let into it."""

import json
import sys
from datetime import datetime

from rota.kube.api import Json
from rota.kube.connection import USER_AGENT
from rota.model.attempt import MAX_ATTEMPTS
from rota.model.custom_object import CustomObject
from rota.model.text import storable
from rota.policy.jobs.pauses import read_pause
from rota.policy.runs.causes import CAUSE_ANNOTATION
from rota.policy.runs.identity import (
    ACCEPTED_ANNOTATION,
    IDENTITY_ANNOTATION,
    NOTIFICATION_TEST_ANNOTATION,
    RESTORED_LABEL,
)
from rota.policy.signatures import PRIORITIZED_BY, RESUMED_BY, read_signature
from rota.resources.values import MAX_PRIORITY, read_timestamp

_LONGEST_CAUSE = 300
_LONGEST_MANAGER = 128
# Rota stores these fields of a status in 32 bits, and counts on from some of them.
_POSSIBLE_NUMBERS = {
    "attempt": range(MAX_ATTEMPTS + 1),
    "revision": range(10**6),
    "priority": range(-MAX_PRIORITY, MAX_PRIORITY + 1),
    "progress": range(1001),
    "exitCode": range(-(2**31), 2**31),
}


def read_custom_object(kind: str, body: Json) -> CustomObject:
    metadata = body["metadata"]
    annotations = metadata.get("annotations") or {}
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    spec_writes = [
        entry
        for entry in metadata.get("managedFields") or ()
        if isinstance(fields := entry.get("fieldsV1"), dict) and "f:spec" in fields
    ]
    spec_write_times = (read_timestamp(entry.get("time")) for entry in spec_writes)
    last_write: Json = max(reversed(spec_writes), key=lambda entry: entry.get("time") or "", default={})
    status = body.get("status") or {}
    return CustomObject(
        kind=kind,
        namespace=sys.intern(metadata["namespace"]),
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        generation=metadata["generation"],
        create_time=created,
        write_time=max([created, *filter(None, spec_write_times)]),
        spec_json=_compact_json(body.get("spec") or {}),
        status_json=_compact_json({key: value for key, value in status.items() if _is_possible(key, value)}),
        pause=read_pause(annotations),
        identity=annotations.get(IDENTITY_ANNOTATION),
        is_accepted=ACCEPTED_ANNOTATION in annotations,
        caused_by=annotations.get(CAUSE_ANNOTATION, "")[:_LONGEST_CAUSE] or None,
        is_restored=RESTORED_LABEL in (metadata.get("labels") or ()),
        notification_test=storable(annotations.get(NOTIFICATION_TEST_ANNOTATION, ""), 64) or None,
        resumed_by=read_signature(annotations.get(RESUMED_BY)),
        prioritized_by=read_signature(annotations.get(PRIORITIZED_BY)),
        spec_manager=sys.intern(storable(last_write.get("manager", ""), _LONGEST_MANAGER)),
        owner_uids=tuple(sys.intern(owner["uid"]) for owner in metadata.get("ownerReferences") or ()),
        orphans_dependents="deletionTimestamp" in metadata and "orphan" in (metadata.get("finalizers") or ()),
        managed_by_rota=any(entry.get("manager") == USER_AGENT for entry in spec_writes),
    )


def _is_possible(key: str, value: object) -> bool:
    """Whether Rota can have written this part of a status. If someone else did, it is no evidence of anything."""
    if isinstance(value, str):
        is_time = key == "time" or key.endswith("Time")
        return read_timestamp(value) is not None if is_time else "\0" not in value
    if isinstance(value, dict):
        if key == "outputs":
            return not any("\0" in f"{name}{output}" for name, output in value.items())
        return all(map(_is_possible, value, value.values()))
    if isinstance(value, list):
        return all(_is_possible(key, element) for element in value)
    return isinstance(value, int) and value in _POSSIBLE_NUMBERS.get(key, range(2**63))


def _compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
