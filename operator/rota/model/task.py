"""The information that a cycle passes to the run of a task or a check."""

from pydantic import Field

from rota.model.cycle import NodeTemplate
from rota.resources.base import Model
from rota.resources.flow import TaskName
from rota.resources.values import ObjectName, Word

NODE_PLACEHOLDER = "{Executor}"
"""The placeholder for the node's name in a parameter, since the node is unknown until the pod is placed."""


class TaskVariables(Model):
    """The environment variables of a task.

    The list is closed because it is also read back from annotations, and an annotation must not be able to
    set any other variable.
    """

    flow: ObjectName = Field(alias="ROTA_FLOW")
    flow_run: ObjectName = Field(alias="ROTA_FLOW_RUN")
    cycle: Word = Field(alias="ROTA_CYCLE")
    task_name: TaskName = Field(alias="ROTA_TASK_NAME")
    task_id: Word = Field(alias="ROTA_TASK_ID")
    revision: Word = Field(alias="ROTA_REVISION")
    scheduled_time: Word = Field(alias="ROTA_SCHEDULED_TIME")
    scheduled_date: Word = Field(alias="ROTA_SCHEDULED_DATE")


class TaskContext(Model):
    variables: TaskVariables
    around_node: dict[str, NodeTemplate] = Field(default_factory=dict)
    """The parameters that contain the node's name. The run shows them with NODE_PLACEHOLDER in place of that name.
    """
