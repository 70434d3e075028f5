"""What the HTTP server may ask of the leader during one term."""

from collections.abc import AsyncGenerator, Sequence
from functools import partial

from rota.executors.workers.exchange import Exchange
from rota.executors.workers.live_log import read_live_log
from rota.model.copying import replace
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.model.records import LogRecord
from rota.model.run import Run, StopRequest
from rota.model.submission import RunChange, Submission
from rota.policy import audit
from rota.policy.workers.submissions import key_of_submitted
from rota.scheduler.runs.priorities import save_priorities
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.context import Context
from rota.scheduler.track.collect_logs import store_large_log
from rota.scheduler.workers.submissions import AdmitSubmissions
from rota.store import audit_entries, runs
from rota.store.run_watches import RunWatches


class Desk:
    def __init__(self, context: Context, admission: AdmitSubmissions) -> None:
        self._context = context
        self._admission = admission
        self.exchange = Exchange(context.worker_executor, context.db, partial(store_large_log, context))
        self.watches = RunWatches()
        context.db.memory.on_finished = self._note_finished

    async def submit(self, job: Name, submission: Submission, user: str) -> list[str]:
        return await self._admission.submit(job, submission, user)

    def remembered_run(self, namespace: str, name: str) -> Run | None:
        return runs.RUNS.committed(self._context.db.memory.caches, key_of_submitted(namespace, name))

    async def change_run(self, key: str, change: RunChange, user: str) -> bool:
        async with self._context.db.transaction(urgent=True) as tx:
            run = (await runs.RUNS.get(tx, [key])).get(key)
            if run is None or run.phase.finished:
                return False
            by = f"{change.on_behalf_of} (through {user})" if change.on_behalf_of else user
            verified = not change.on_behalf_of
            if change.priority is not None:
                (run,) = await save_priorities(tx, [replace(run, own_priority=change.priority)])
                await audit_entries.add(tx, [audit.of_priority(run, by, tx.now, verified=verified)])
            if (level := StopLevel.of(change.stop)) > run.stop:
                request = StopRequest(level=level, time=tx.now, by=by)
                await audit_entries.add(tx, audit.of_stops(run, [request], verified=verified))
                run = replace(run, stop_requests=(*run.stop_requests, request))
                await request_stop(tx, [(run, level)], Reason.STOP_REQUESTED)
            tx.wake(LoopName.DISPATCH)
        return True

    def live_log(
        self, attempt_name: str, *, follow: bool, tail: int | None, after: str | None
    ) -> AsyncGenerator[LogRecord] | None:
        assignment = self._context.worker_executor.assignments.get(attempt_name)
        return read_live_log(assignment, follow=follow, tail=tail, after=after) if assignment else None

    def _note_finished(self, ended: Sequence[Run]) -> None:
        self._admission.note_finished(ended)
        self.watches.deliver(ended)
