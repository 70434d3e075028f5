"""Combines the outputs of a run's shards."""

from collections.abc import Mapping
from dataclasses import replace

from rota.model.arrays import to_json_text
from rota.model.attempt import Attempt
from rota.model.report import MAX_OUTPUT_BYTES, Outputs
from rota.model.run import Run
from rota.policy.flows.wording import first_few
from rota.policy.track.reports import merge_outputs

_ARRAY_SUFFIX = "_BY_SHARD"
_LONGEST_NAME = 128


def latest_values(latest: Mapping[int, Attempt]) -> Outputs:
    """Return the outputs of all shards. Where several give one name, the last shard wins."""
    outputs: Outputs = {}
    for attempt in latest.values():
        outputs = merge_outputs(outputs, attempt.report.outputs)
    return outputs


def with_arrays(run: Run, latest: Mapping[int, Attempt]) -> tuple[Run, str]:
    """Add an array of all shards' values for each output on which they differ, and return a sentence about that.

    A flow's task gets the arrays for all of its outputs, so that later tasks can rely on them.
    """
    if run.shards == 1:
        return run, ""
    outputs, differing = run.outputs, []
    for name in run.outputs:
        values = [
            latest[shard].report.outputs.get(name) if shard in latest else None for shard in range(run.shards)
        ]
        if differs := len(set(values) - {None}) > 1:
            differing.append(name)
        fits = (
            sum(len(str(value)) for value in values) <= MAX_OUTPUT_BYTES
            and len(name + _ARRAY_SUFFIX) <= _LONGEST_NAME
        )
        if (differs or run.cycle_key) and fits and name + _ARRAY_SUFFIX not in outputs:
            outputs = merge_outputs(outputs, {name + _ARRAY_SUFFIX: to_json_text(values)})
    run = replace(run, outputs=outputs)
    if not differing:
        return run, ""
    offered = [name + _ARRAY_SUFFIX for name in differing if name + _ARRAY_SUFFIX in outputs]
    others = f"all values are in {first_few(offered)}" if offered else "there is no room for all values"
    return run, f"The shards gave different values for {first_few(differing)}. The last is kept, and {others}"
