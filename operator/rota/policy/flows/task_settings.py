"""Works out what a flow adds to the run of a task or a check: its retries, its time limit and its volumes."""

from dataclasses import replace

from rota.model.cycle import Cycle
from rota.model.run import Run
from rota.model.task import FILE_PLACEHOLDER, TaskSettings, WorkspaceMount
from rota.policy.flows import naming
from rota.policy.flows.graph import Graph
from rota.policy.flows.workspace import mount_path_of
from rota.resources.values import RetryOverride

# A start check is never retried, because its interval decides when it runs again.
_NO_RETRY = RetryOverride(limit=0)


def with_settings(run: Run, graph: Graph, cycle: Cycle, of_cycle: RetryOverride) -> Run:
    """Complete the request of one of the cycle's runs.

    Everything follows from the flow and from the run's name, so this also completes a run that was recovered from
    the cluster.
    """
    request = run.request
    mount_path = mount_path_of(graph.spec, cycle)
    task = graph.tasks.get(request.task.variables.task_name) if request.task else None
    if task is None or (name := naming.read_run_name(run.name, cycle.uid, task.name)) is None:
        return run
    settings = TaskSettings(
        inline=task.is_inline and not name.check,
        item=name.item,
        within_late_item=cycle.is_late_item,
        timeout=None if name.check else task.timeout,
        not_yet_exit_codes=task.check.not_yet_exit_codes if task.check and name.check else None,
        workspace=WorkspaceMount(claim=naming.workspace_claim(cycle), path=mount_path)
        if mount_path and task.mount_workspace
        else None,
        files={
            parameter: naming.value_config_map(cycle, task.name, name.revision, parameter)
            for parameter, value in request.parameters.items()
            if value == FILE_PLACEHOLDER
        },
    )
    of_task = task.retry.as_written()
    # No request can ask for more memory. That field goes to the task's inline Job instead.
    of_task.pop("maxMemory", None)
    retry = _NO_RETRY if name.check else RetryOverride(**of_cycle.as_written() | of_task)
    return replace(run, request=request.model_copy(update={"retry": retry, "task_settings": settings}))
