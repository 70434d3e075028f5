"""Decides which objects fit in their namespace's share of the cache. Of the others, the cache keeps an outline."""

import json
from dataclasses import replace

from rota.model.custom_object import CustomObject, Why
from rota.model.reasons import Reason

PAST_SHARE = Why(
    Reason.NAMESPACE_FULL,
    "The namespace's objects fill its share of Rota's memory (ROTA_MAX_CACHE_PER_NAMESPACE), so Rota has not read"
    " this version. It does so once other objects are deleted",
)

# What Rota already works with may go past the share, so that a full namespace can still be run and edited.
_ALLOWANCE = 1.25
_SMALL_BYTES = 4096
_LONGEST_OUTLINED_VALUE = 300


def fits(custom_object: CustomObject, *, used_by_others: int, share: int) -> bool:
    size = custom_object.unread_bytes or custom_object.size
    if used_by_others + size <= share:
        return True
    has_been_read = custom_object.status_json != "{}" and not shows_past_share(custom_object)
    if has_been_read or custom_object.managed_by_rota:
        return size <= _SMALL_BYTES or used_by_others + size <= _ALLOWANCE * share
    return False


def outline_of(custom_object: CustomObject) -> CustomObject:
    spec = {
        name: value
        for name, value in custom_object.spec.items()
        if not isinstance(value, dict | list) and len(str(value)) <= _LONGEST_OUTLINED_VALUE
    }
    return replace(custom_object, spec_json=json.dumps(spec), identity=None, unread_bytes=custom_object.size)


def shows_past_share(custom_object: CustomObject) -> bool:
    return f'"reason":"{Reason.NAMESPACE_FULL}"' in custom_object.status_json
