"""Describes each environment variable that Rota sets or the SDK reads. docs/variables.md is written from this."""

OF_EVERY_ATTEMPT = {
    "ROTA_JOB": "The full name of the Job.",
    "ROTA_RUN": "The full name of the run.",
    "ROTA_GROUP": "The run's queue group.",
    "ROTA_NODE": "The name of the node.",
    "ROTA_ATTEMPT": "The number of the attempt, from 1.",
    "ROTA_SCHEDULED_TIME": "The time that the run stands for, in UTC. It is the same in every attempt."
    " A task gets its cycle's time, in every revision.",
    "ROTA_SCHEDULED_DATE": "The date of that time in the schedule's time zone. For a run without a schedule,"
    " it is the run's `scheduledDate`, or else the date in the Job's time zone. A task gets its cycle's date.",
    "ROTA_LAST_SUCCESS_TIME": "The latest scheduled time before this run's whose run ended as Succeeded or"
    " Warning. For a tick or a backfill, only the runs of the same schedule count. It is empty if there is none.",
    "ROTA_SHARD_INDEX": "The index of this shard, from 0.",
    "ROTA_SHARD_COUNT": "The number of shards.",
    "ROTA_CHECKPOINT": "The last checkpoint that this shard saved. It is empty if there is none.",
    "ROTA_REPORT_URL": "The URL to which the job can post its reports.",
}

OF_SOME_ATTEMPTS = {
    "ROTA_PARAMETERS": "The names and types of the parameters that are in variables, as in"
    " `DAY:Date,ROWS:Integer`. The SDK reads it. It is not set if there are none.",
    "ROTA_FILE_PARAMETERS": "The names of the parameters that are in files, separated by commas."
    " It is not set if there are none.",
    "ROTA_TERMINATION_MESSAGE_BYTES": "How much of the termination message is kept. A pod has it if it has so"
    " many containers that each gets less than 4,096 bytes. Containers that a webhook injects make the real share"
    " smaller. An attempt on a worker always has it.",
    "TRACEPARENT": "The W3C trace context of the run's span, if the Job has `trace: true`.",
}

OF_TASKS = {
    "ROTA_FLOW": "The name of the JobFlow.",
    "ROTA_FLOW_RUN": "The name of the JobFlowRun.",
    "ROTA_CYCLE": "The cycle's number.",
    "ROTA_TASK_NAME": "The task's name.",
    "ROTA_TASK_ID": "The task's position in the flow, from 1.",
    "ROTA_REVISION": "The task's revision, from 1.",
    "ROTA_EXECUTOR": "The node on which the task runs.",
    "ROTA_ITEM_INDEX": "The index of the item, from 0. Only a task with `forEach` has it.",
}

OF_WORKER_PODS = {
    "ROTA_WORKER": "The name of the JobWorker.",
    "ROTA_WORKER_SLOTS": "The most attempts that Rota gives the pod at once.",
    "ROTA_WORKER_URL": "The start of the URLs of the worker protocol, on Rota's plain port.",
}

OF_PROCESSES = {
    "ROTA_STOP_FILE": "The file that becomes non-empty when the job should stop at a safe point."
    " It stands for a pod's `/var/run/rota/stop`.",
    "ROTA_TERMINATION_LOG": "The file to which the job may write its last report."
    " It stands for a pod's `/dev/termination-log`.",
}

OF_LOCAL_RUNS = {
    "ROTA_WORKSPACE": "The directory that stands for the flow's workspace, if it has one.",
    "ROTA_PDB": "It is 1 with `--pdb`, and makes a Python task that raises open the debugger.",
}

SDK_SETTINGS = {
    "ROTA_SDK_DIRECTORY": "The directory that holds the files `stop`, `token`, `server` and `ca.crt`."
    " A local run sets it. Default: `/var/run/rota`.",
    "ROTA_SDK_TERMINATION_LOG": "Set this if the container has a different `terminationMessagePath`."
    " Default: `/dev/termination-log`.",
    "ROTA_SDK_EXIT_TIMEOUT": "The seconds allowed for cleaning up, and then again for sending the last reports."
    " Default: 5.",
}
