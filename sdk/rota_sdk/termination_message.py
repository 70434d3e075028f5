"""Builds the container's termination message from as much of a report as fits.

The kubelet would truncate a longer message, which would leave invalid JSON.
"""

from bisect import bisect_left

from .endpoint import encode
from .ledger import Report

_MARKED_PARTS = ["errors", "outputs", "checkpoint"]


def termination_message(fields: Report, stored: Report, max_bytes: int) -> bytes:
    """Encodes the fields that fit. `stored` has the values that the operator already has.

    If something fits in neither, the key `leftOut` says so, and the run cannot pass for a success without it.
    """
    if len(whole := encode(fields)) <= max_bytes:
        return whole
    kept = _fitting(fields, stored, max_bytes - len(encode({"leftOut": _MARKED_PARTS})))
    left_out = [part for part in _MARKED_PARTS if part in fields and _is_lost(part, fields, kept, stored)]
    return encode(kept | {"leftOut": left_out} if left_out else kept)


def _is_lost(part: str, fields: Report, kept: Report, stored: Report) -> bool:
    if part == "outputs":
        return bool(stored.get(part, {}) | kept.get(part, {}) != fields[part])
    return fields[part] not in (kept.get(part), stored.get(part))


def _fitting(fields: Report, stored: Report, max_bytes: int) -> Report:
    """Errors come first, because they decide the outcome. Only the summary is ever shortened."""
    kept: Report = {}

    def fits(addition: Report) -> bool:
        return len(encode(kept | addition)) <= max_bytes

    def keep_if_it_fits(addition: Report) -> None:
        if fits(addition):
            kept.update(addition)

    for key in ("errors", "progress"):
        if key in fields:
            keep_if_it_fits({key: fields[key]})
    outputs, stored_outputs = fields.get("outputs", {}), stored.get("outputs", {})
    unsent_first = sorted(outputs, key=lambda name: (name, outputs[name]) in stored_outputs.items())
    for name in unsent_first:
        keep_if_it_fits({"outputs": kept.get("outputs", {}) | {name: outputs[name]}})
    if "checkpoint" in fields:
        keep_if_it_fits({"checkpoint": fields["checkpoint"]})
    if summary := fields.get("message"):
        length = bisect_left(range(len(summary)), True, key=lambda n: not fits({"message": summary[: n + 1]}))
        keep_if_it_fits({"message": summary[:length]})
    return kept
