"""Finds the `after` triggers that would start runs for ever."""

from collections.abc import Collection, Mapping, Sequence

from rota.resources.trigger import JobTriggerSpec

MAX_AFTER_TRIGGERS = 200

Work = tuple[str, str]
"""The kind and the name of a Job or a JobFlow."""


def refused_triggers(
    triggers: Sequence[tuple[str, JobTriggerSpec]], jobs_of_flows: Mapping[str, Collection[str]]
) -> dict[str, str]:
    """Return the reason for each of a namespace's `after` triggers that must not fire.

    The triggers must be in the order in which they were last edited. So the edit that closes a loop is the one
    that is refused, and the others keep working.
    """
    sources = {spec.after.source for _, spec in triggers[:MAX_AFTER_TRIGGERS] if spec.after}
    # The end of a task's run is an event too, so a flow leads to the Jobs of its tasks.
    leads_to: dict[Work, set[Work]] = {
        ("JobFlow", flow): {("Job", job) for job in jobs if ("Job", job) in sources}
        for flow, jobs in jobs_of_flows.items()
    }
    refused = dict.fromkeys(
        (name for name, _ in triggers[MAX_AFTER_TRIGGERS:]),
        f"a namespace may have {MAX_AFTER_TRIGGERS} triggers with after",
    )
    for name, spec in triggers[:MAX_AFTER_TRIGGERS]:
        if spec.after and (path := _path(leads_to, spec.target, spec.after.source)):
            names = [work_name for _, work_name in (spec.after.source, *path)]
            refused[name] = f"this would be a loop: {' -> '.join(names)}"
        elif spec.after:
            leads_to.setdefault(spec.after.source, set()).add(spec.target)
    return refused


def _path(leads_to: Mapping[Work, set[Work]], start: Work, end: Work) -> list[Work] | None:
    paths, pending = {start: [start]}, [start]
    while pending and end not in paths:
        work = pending.pop()
        for following in sorted(leads_to.get(work, set()) - paths.keys()):
            paths[following] = [*paths[work], following]
            pending.append(following)
    return paths.get(end)
