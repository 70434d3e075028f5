"""Collects the outputs of a task's items into arrays.

An array that is past the limits is only marked as such, so that it fails no task but one that uses it.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from rota.model.arrays import MAX_ARRAY_BYTES, to_json_text
from rota.model.cycle import LOST, TOO_LARGE, Revision
from rota.model.items import Items, indexes_in
from rota.model.outputs import NOT_READ, NULL, Output, Outputs, value_of
from rota.model.report import MAX_OUTPUTS, outputs_fit
from rota.policy.flows.effort import CHARACTERS_PER_UNIT
from rota.policy.flows.working_cycle import WorkingCycle
from rota.resources.outputs import SHARD_SUFFIX

MAX_COLLECTED_BYTES = 4 * MAX_ARRAY_BYTES
LIMITS = (
    f"{MAX_OUTPUTS} arrays for a task, {MAX_ARRAY_BYTES} bytes for each, and {MAX_COLLECTED_BYTES} in all"
)

_MOST_NAMES_MARKED = 1000

_ByIndex = Mapping[int, Mapping[str, Output]]


def with_collected_outputs(working: WorkingCycle, revision: Revision, items: Items) -> Revision | None:
    """Return the revision with its items' outputs as arrays. Return None if a later step has to do that."""
    if not items.output_names:
        return revision
    if working.effort.exhausted or any(result.task == revision.task for result in working.item_results):
        # The next step can read the outputs that this one stores.
        working.needs_next_step = True
        return None
    if revision.task not in working.state.item_outputs:
        working.wanted_item_outputs.add(revision.task)
        return None
    by_index = working.state.item_outputs[revision.task]
    if by_index is None:
        return replace(revision, large_outputs=dict.fromkeys(items.output_names, TOO_LARGE))
    if (items.succeeded | items.warning) & ~sum(1 << index for index in by_index):
        return replace(revision, large_outputs=dict.fromkeys(items.output_names, LOST))
    return _with_arrays(
        working, revision, items, {index: by_index.get(index, {}) for index in indexes_in(items.done)}
    )


def _with_arrays(working: WorkingCycle, revision: Revision, items: Items, done: _ByIndex) -> Revision:
    small: Outputs = {}
    large = dict.fromkeys(_surplus_names(items, done), TOO_LARGE)
    for name in items.output_names[:MAX_OUTPUTS]:
        if any(name not in outputs and name + SHARD_SUFFIX in outputs for outputs in done.values()):
            # The shards of an item disagreed, so only the array of their values is passed on.
            continue
        array = _array_of(name, items.total, done)
        working.effort.spent += len(array or "") // CHARACTERS_PER_UNIT
        if array is None or len(array.encode()) > MAX_ARRAY_BYTES:
            large[name] = TOO_LARGE
        elif outputs_fit(small | {name: array}):
            small[name] = array
        else:
            large[name] = working.store_large_value(array)
    return replace(revision, outputs=small, large_outputs=large)


def _surplus_names(items: Items, done: _ByIndex) -> list[str]:
    if len(items.output_names) <= MAX_OUTPUTS:
        return []
    kept = set(items.output_names[:MAX_OUTPUTS])
    others = dict.fromkeys(name for outputs in done.values() for name in outputs if name not in kept)
    return list(islice(others, _MOST_NAMES_MARKED))


def _array_of(name: str, total: int, done: _ByIndex) -> str | None:
    """Return one output of all items, with null where an item gave no value. None if it was too large to be read."""
    given = [done[index].get(name, NULL) if index in done else NULL for index in range(total)]
    if NOT_READ in given:
        return None
    return to_json_text([None if output is NULL else value_of(output) for output in given])
