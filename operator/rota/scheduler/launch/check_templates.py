"""Tries each new template in a strict dry run. Launches do not wait for it."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from rota.kube.api import PODS, ApiError
from rota.model.job import Job
from rota.model.loop_names import LoopName
from rota.policy.launch.pod_builder import sample_pod
from rota.policy.launch.refusals import judge_refusal
from rota.policy.sync import job_objects
from rota.resources.job import JobSpec
from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import Loop
from rota.store import jobs, specs, triggers, unpublished
from rota.store.leader import Tx

_ABOUT_THE_SAMPLE = re.compile(r'^Pod "[^"]*" is invalid: |^Pod in version "v1" cannot be handled as a Pod: ')


@dataclass(frozen=True, slots=True)
class _Checked:
    job: Job
    rejection_of: str | None


class Check(Loop):
    loop_name = LoopName.CHECK
    pace = 0.05
    pace_in_burst = 0.5

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = BackgroundRequests[_Checked](self.wake, capacity=32)

    async def close(self) -> None:
        await self._requests.close()

    async def step(self) -> float | None:
        requests = self._requests
        with requests.results() as results:
            async with self.context.db.transaction() as tx:
                await _record(tx, results)
                room = self.context.behind_launches(requests.room)
                due = await jobs.due_for_check(tx, room, busy=requests.busy, slow=requests.slow)
                found = await specs.load(tx, (job.declared_spec for job in due))
        for job in due:
            if isinstance(spec := found[job.declared_spec], JobSpec):
                requests.start(str(job.id), job.namespace, partial(self._dry_run, job, spec, tx.now))
        return requests.look_again

    async def _dry_run(self, job: Job, spec: JobSpec, now: datetime) -> _Checked:
        try:
            await self.context.api.create(
                PODS, sample_pod(job, spec, now), dryRun="All", fieldValidation="Strict"
            )
        except ApiError as error:
            if judge_refusal(error.status, str(error)).blames_template:
                return _Checked(job, _ABOUT_THE_SAMPLE.sub("", str(error)))
            # Any other 403, as for a quota or a missing service account, says nothing about the template.
            if error.status != 403:
                raise
        return _Checked(job, None)


async def _record(tx: Tx, results: list[_Checked]) -> None:
    current = await jobs.JOBS.get(tx, (one.job.id for one in results))
    checked = [
        job_objects.template_rejected(job, one.rejection_of, tx.now)
        if one.rejection_of
        else job_objects.template_accepted(job)
        for one in results
        if (job := current.get(one.job.id))
        and (job.uid, job.declared_spec) == (one.job.uid, one.job.declared_spec)
    ]
    await jobs.JOBS.update(tx, checked, *jobs.SPECS)
    await jobs.mark_unpublished(tx, checked, unpublished.NOW)
    if switched := [job for job in checked if job.spec != current[job.id].spec]:
        await jobs.reconsider(tx, switched)
        await triggers.mark_unpublished_for_jobs(tx, [job.id for job in switched])
