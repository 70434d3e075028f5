"""Builds the container's termination message from as much of a report as fits.

The kubelet would truncate a longer message, which would leave invalid JSON.
"""

from bisect import bisect_left

from .endpoint import encode
from .ledger import Report

_MAX_BYTES = 4096


def termination_message(fields: Report) -> bytes:
    """Encodes the fields that fit.

    Errors come first, because they decide the outcome. Only the summary is ever shortened; any other field is
    kept whole or left out.
    """
    kept: Report = {key: fields[key] for key in ("errors", "progress") if key in fields}

    def fits(addition: Report) -> bool:
        return len(encode(kept | addition)) <= _MAX_BYTES

    def keep_if_it_fits(addition: Report) -> None:
        if fits(addition):
            kept.update(addition)

    for name, value in fields.get("outputs", {}).items():
        keep_if_it_fits({"outputs": kept.get("outputs", {}) | {name: value}})
    if "checkpoint" in fields:
        keep_if_it_fits({"checkpoint": fields["checkpoint"]})
    if summary := fields.get("message"):
        length = bisect_left(range(len(summary)), True, key=lambda n: not fits({"message": summary[: n + 1]}))
        keep_if_it_fits({"message": summary[:length]})
    return encode(kept)
