"""Combines the outputs of a run's shards.

If the shards give different values for a name, no single one of them is the run's. The run then has only the array
NAME_BY_SHARD, which is null if there is no room for it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from rota.model.attempt import Attempt
from rota.model.outputs import NULL, Output, Outputs, as_output, text_of, value_of
from rota.model.report import MAX_OUTPUT_BYTES, outputs_fit
from rota.policy.flows.wording import first_few
from rota.policy.track.reports import merge_outputs
from rota.resources.outputs import SHARD_SUFFIX


class Combined(NamedTuple):
    outputs: Outputs
    remark: str = ""
    is_complete: bool = True
    """False if some outputs had to be left out without a trace."""


def agreed_values(latest: Mapping[int, Attempt]) -> Outputs:
    """Return the outputs on which all shards that gave them agree, as far as they fit."""
    return merge_outputs({}, _by_agreement(latest)[0])


def combine(latest: Mapping[int, Attempt], shards: int, *, all_arrays: bool) -> Combined:
    """Return the outputs of a run that has ended.

    A flow's task asks for `all_arrays`, so that later tasks can rely on them even if the shards agree.
    """
    agreed, differing = _by_agreement(latest)
    needed = {name + SHARD_SUFFIX: NULL for name in differing} | agreed
    if not outputs_fit(needed):
        return Combined(
            merge_outputs({}, needed), "Together, the shards gave more outputs than a run may have", False
        )
    outputs = needed
    for name in (*differing, *(agreed if all_arrays and shards > 1 else ())):
        given = [
            latest[shard].report.outputs.get(name, NULL) if shard in latest else NULL
            for shard in range(shards)
        ]
        if name + SHARD_SUFFIX not in agreed and sum(map(len, map(text_of, given))) <= MAX_OUTPUT_BYTES:
            outputs = merge_outputs(outputs, {name + SHARD_SUFFIX: as_output(list(map(value_of, given)))})
    if not differing:
        return Combined(outputs)
    offered = [name + SHARD_SUFFIX for name in differing if outputs[name + SHARD_SUFFIX] != NULL]
    where = f"so the run has only {first_few(offered)}" if offered else "and there is no room for all of them"
    return Combined(outputs, f"The shards gave different values for {first_few(differing)}, {where}")


def _by_agreement(latest: Mapping[int, Attempt]) -> tuple[Outputs, list[str]]:
    """Return the outputs that have one value, and the names of the others."""
    first: dict[str, Output] = {}
    differing: dict[str, None] = {}
    for attempt in latest.values():
        for name, value in attempt.report.outputs.items():
            if first.setdefault(name, value) != value:
                differing[name] = None
    return {name: value for name, value in first.items() if name not in differing}, list(differing)
