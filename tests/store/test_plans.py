"""Tests that a write looks its rows up, even when the statistics say that a full table is empty."""

from dataclasses import replace

from rota.model.custom_object import Name
from rota.model.reasons import Reason
from rota.store import jobs, runs
from tests.store.terms import sql, term
from tests.support import models

ROWS_READ = """SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
    WHERE indrelid = 'live_runs'::regclass"""


async def test_saving_one_run_reads_no_others(url):
    async with term(url) as leader:
        async with leader.transaction() as tx:
            (job,) = (await jobs.ensure(tx, "Job", [Name("ns", "report")])).values()
            first = models.run(job_id=job.id, reason=Reason.WAITING_FOR_SLOT)
            queued = [replace(first, key=f"run-{number}") for number in range(500)]
            await runs.add(tx, queued)
        # This is what PostgreSQL believes after it has analyzed the table at a time without runs.
        sql(url, "UPDATE pg_class SET reltuples = 0, relpages = 10 WHERE starts_with(relname, 'live_runs')")

        async with leader.transaction() as tx:
            # A write opens the transaction, within which PostgreSQL counts the rows.
            await tx.execute("DELETE FROM namespaces WHERE false")
            before = await tx.value(ROWS_READ)
            await runs.save(tx, [replace(queued[0], message="changed")])
            assert 0 < await tx.value(ROWS_READ) - before < 10
