"""Converts the JSON of Rota's custom resources into the CustomObject model."""

import json
import sys
from datetime import datetime
from typing import Any

from rota.model.custom_object import CustomObject
from rota.policy.jobs.pauses import read_pause
from rota.policy.runs.identity import IDENTITY

Json = dict[str, Any]


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def read_custom_object(kind: str, body: Json) -> CustomObject:
    metadata = body["metadata"]
    annotations = metadata.get("annotations") or {}
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    spec_write_times = [
        entry.get("time")
        for entry in metadata.get("managedFields") or ()
        if "f:spec" in entry.get("fieldsV1", ())
    ]
    return CustomObject(
        kind=kind,
        namespace=sys.intern(metadata["namespace"]),
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        generation=metadata["generation"],
        create_time=created,
        write_time=max([created, *map(datetime.fromisoformat, filter(None, spec_write_times))]),
        spec_json=compact(body.get("spec") or {}),
        status_json=compact(body.get("status") or {}),
        pause=read_pause(annotations),
        identity=annotations.get(IDENTITY),
    )
