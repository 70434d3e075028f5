"""Turns the inline templates of a flow into Jobs that exist only in the database.

So their runs pass the same queue, pools, dry run and history as any others.
"""

import json
from dataclasses import replace

from rota.model.custom_object import CustomObject, Name
from rota.policy.flows.naming import job_of
from rota.resources.flow import JobFlowSpec
from rota.resources.kinds import JOB
from rota.resources.task import Task


def inline_jobs(flow: CustomObject, spec: JobFlowSpec) -> dict[Name, CustomObject]:
    shared = {"concurrency": {"policy": "Allow"}, "history": spec.history.as_written()}
    jobs = (
        replace(
            flow,
            kind=JOB.name,
            name=job_of(flow.name, task),
            spec_json=json.dumps(shared | _own_fields(task), sort_keys=True, ensure_ascii=False),
            pause=None,
            inline_flow=flow.name,
        )
        for task in spec.all_tasks
        if task.is_inline
    )
    return {job.key: job for job in jobs}


def _own_fields(task: Task) -> dict[str, object]:
    fields = task.model_dump(mode="json", include={"template", "worker", "outputs"}, exclude_unset=True)
    return fields | {"retry": {"maxMemory": task.retry.max_memory}} if task.retry.max_memory else fields
