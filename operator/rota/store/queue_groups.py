"""Stores a row for each group and priority at which a Job has ready runs, and keeps the Job's counts of its runs."""

from collections.abc import Sequence

from rota.model.queue_group import QueueGroup
from rota.policy.dispatch import counts
from rota.policy.dispatch.counts import RunChange
from rota.policy.runs.estimates import with_early_review
from rota.store import jobs
from rota.store.cached_table import CachedTable
from rota.store.transaction import Tx

GROUPS = CachedTable("queue_groups", QueueGroup, key="key")


async def follow(tx: Tx, changes: Sequence[RunChange]) -> None:
    """Bring the groups and the Jobs' counts in line with these changes to runs."""
    by_job = counts.count_changes(changes)
    resizes = counts.group_changes(changes)
    owners = await jobs.JOBS.get(tx, [*by_job, *(group.job_id for group in resizes)])
    # A Job that had no ready run has no group.
    stored = await GROUPS.get(tx, (group.key for group in resizes if owners[group.job_id].ready))
    groups = list(counts.resized_groups(resizes, stored, iter(await tx.reserve_positions(len(resizes)))))
    await GROUPS.insert(tx, [group for group in groups if group.key not in stored])
    await GROUPS.update(tx, [group for group in groups if group.key in stored], "size")
    await GROUPS.delete(tx, (group.key for group in groups if not group.size))
    new_priorities = dict(sorted((group.job_id, group.priority) for group in resizes if group.size > 0))
    counted = [
        with_early_review(
            counts.with_counts(owners[job_id], change, new_priorities.get(job_id), tx.now), tx.now
        )
        for job_id, change in by_job.items()
    ]
    await jobs.JOBS.update(tx, counted, *jobs.COUNT_FIELDS, "front_priority", "dispatch_at", "estimate_at")
    jobs.mark_unpublished(tx, counted)
