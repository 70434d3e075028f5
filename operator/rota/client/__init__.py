"""The Python client: it registers Jobs, requests runs, waits for them and reads their history."""

from rota.calls.runs import FinishedRun
from rota.client.backfill import Backfilled
from rota.client.blocking import Client
from rota.client.core import AsyncClient
from rota.client.errors import (
    ForbiddenError,
    InvalidError,
    NotFoundError,
    RotaError,
    RunFailedError,
    UnavailableError,
    WaitTimeoutError,
)
from rota.client.pausing import Maintenance
from rota.client.registering import daily, every_minute, every_minutes
from rota.client.rerunning import Rerun, RerunPlan
from rota.client.schedules import ComingRun
from rota.client.task_backfill import RerunCycle
from rota.client.why import Explanation
from rota.model.cycle_records import (
    ActionRecord,
    AllowedActionRecord,
    CycleDetail,
    FailedItemRecord,
    ItemRecord,
    ItemsRecord,
    RevisionRecord,
    TaskRecord,
)
from rota.model.job_records import (
    GroupRecord,
    JobRecord,
    PauseRecord,
    PoolRecord,
    ProblemRecord,
    ScheduleMark,
    SkipRecord,
    Statistics,
)
from rota.model.on_call_records import (
    AuditRecord,
    Changes,
    LogMatch,
    Report,
    ReportRow,
    RerunRecord,
    TemplateRecord,
)
from rota.model.phases import Phase
from rota.model.records import AttemptRecord, LogRecord, MessageRecord, Page, RunDetail, RunMark, RunRecord
from rota.model.target import ALL_NAMESPACES, Target

__all__ = [
    "ALL_NAMESPACES",
    "ActionRecord",
    "AllowedActionRecord",
    "AsyncClient",
    "AttemptRecord",
    "AuditRecord",
    "Backfilled",
    "Changes",
    "Client",
    "ComingRun",
    "CycleDetail",
    "Explanation",
    "FailedItemRecord",
    "FinishedRun",
    "ForbiddenError",
    "GroupRecord",
    "InvalidError",
    "ItemRecord",
    "ItemsRecord",
    "JobRecord",
    "LogMatch",
    "LogRecord",
    "Maintenance",
    "MessageRecord",
    "NotFoundError",
    "Page",
    "PauseRecord",
    "Phase",
    "PoolRecord",
    "ProblemRecord",
    "Report",
    "ReportRow",
    "Rerun",
    "RerunCycle",
    "RerunPlan",
    "RerunRecord",
    "RevisionRecord",
    "RotaError",
    "RunDetail",
    "RunFailedError",
    "RunMark",
    "RunRecord",
    "ScheduleMark",
    "SkipRecord",
    "Statistics",
    "Target",
    "TaskRecord",
    "TemplateRecord",
    "UnavailableError",
    "WaitTimeoutError",
    "daily",
    "every_minute",
    "every_minutes",
]
