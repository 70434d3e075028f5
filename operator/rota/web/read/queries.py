"""The query parameters of the read API."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rota.kube.pod_logs import checked_positions
from rota.model.audit import AuditAction
from rota.model.cycle_records import ItemState
from rota.model.job_records import JobOrder, JobState, ProblemKind
from rota.model.phases import Phase
from rota.model.records import HistoryOrder, WorkKind
from rota.policy.on_call.log_search import MAX_PATTERN_LENGTH
from rota.resources.base import Model
from rota.resources.errors import SpecError
from rota.resources.task import TaskName
from rota.resources.values import Instant, Line, ObjectName

MAX_LIMIT = 500
_MAX_RECENT_RUNS_PER_PAGE = 20_000


def _split_words(text: str) -> list[str]:
    return [word.strip().capitalize() for word in text.split(",")]


class Query(Model):
    former_namespaces: bool = True
    """With false, a cluster-wide reader does not get the records of deleted namespaces that had the same name."""

    @property
    def requested_kinds(self) -> tuple[str, ...]:
        kind = getattr(self, "kind", None)
        return (kind,) if kind else getattr(self, "kinds", ())

    @property
    def withheld_details(self) -> tuple[str, ...]:
        return getattr(self, "withhold", ())

    def arguments(self, *without: str) -> dict[str, Any]:
        """Return the parameters for the store, which learns of `former_namespaces` through the scope."""
        return {name: value for name, value in self if name not in (*without, "former_namespaces")}


class PagedQuery(Query):
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    """The maximum number of items in the page."""
    after: Annotated[str, Field(max_length=2048)] | None = None
    """The `next` or the `previous` value of another page."""


class TimeRangeQuery(Query):
    since: Instant | None = None
    """The earliest scheduled time, as RFC 3339."""
    until: Instant | None = None
    """The latest scheduled time, as RFC 3339."""


class JobQuery(TimeRangeQuery):
    recent: int = Field(10, ge=0, le=200)
    """How many recent runs, and how many series of skips, to return with each Job."""
    started_late: bool = False
    """Also returns as many runs that started in the span of time, but over a minute after their scheduled time."""
    waiting: bool = False
    """Also returns as many runs that have never left the queue."""


class JobsQuery(JobQuery, PagedQuery):
    search: Line = ""
    """Returns only those whose NAMESPACE/NAME or display name contains this text, in any letter case."""
    kind: WorkKind | None = None
    """Returns only this kind. By default it returns Jobs, and also JobFlows if the caller may list cycles."""
    state: JobState | None = None
    """Returns only those in this state. `paused` includes suspended ones, and those with such a schedule.
    `invalid` means that the Job or one of its schedules is not ready.
    """
    sort: JobOrder = "name"
    """The order. The latest result or failure, the longest duration, or the soonest run comes first."""
    reverse: bool = False
    """Reverses that order. Those that have no such value still come last."""

    @property
    def page_size(self) -> int:
        return min(self.limit, _MAX_RECENT_RUNS_PER_PAGE // max(self.recent, 1))


class _HistoryQuery(TimeRangeQuery, PagedQuery):
    job: ObjectName | None = None
    """Returns only the records of this Job or JobFlow."""
    schedule: ObjectName | None = None
    """Returns only the records of this JobSchedule. It needs `job`."""

    @model_validator(mode="after")
    def _within_one_job(self) -> Self:
        if not self.job and (narrow := self.model_fields_set & {"schedule", "group"}):
            raise SpecError(min(narrow), "needs a job")
        return self


class RunsQuery(_HistoryQuery):
    phase: Annotated[tuple[Phase, ...], BeforeValidator(_split_words)] = ()
    """Returns only the runs in one of these phases."""
    group: Line | None = None
    """Returns only the runs of this queue group. It needs `job`."""
    by: HistoryOrder = "scheduledTime"
    """The time that orders the runs, and that `since` and `until` apply to. An unfinished run has no finishTime."""
    then_by_start: bool = False
    """Orders the runs that have the same time, as those of one cycle do, by when they started."""


class SkipsQuery(_HistoryQuery):
    kind: WorkKind = "Job"
    """Chooses between the skips of Jobs and those of JobFlows."""


class QueueQuery(PagedQuery):
    group: Line | None = None
    """Returns only the runs of this queue group."""


class PoolsQuery(Query):
    job: ObjectName | None = None
    """Returns only the pools in which this Job's pods take slots."""


class AttemptQuery(Query):
    attempt: int | None = Field(None, ge=1, le=10**6)
    """The attempt's number, counted from 1. The default is the latest attempt."""
    shard: int | None = Field(None, ge=0, le=10**6)
    """The shard's index, counted from 0. The default is the shard whose pod the run shows."""


class MessagesQuery(AttemptQuery):
    after: Annotated[str, Field(max_length=2048)] | None = None
    """The `next` value of the page before."""


class ProblemsQuery(PagedQuery):
    kinds: Annotated[tuple[ProblemKind, ...], BeforeValidator(lambda text: text.split(","))] = ()
    """Returns only these kinds. By default it returns those that the caller may list."""


class TaskQuery(Query):
    task: TaskName
    """The task's name."""


class ItemsQuery(TaskQuery, PagedQuery):
    revision: int | None = Field(None, ge=1, le=10**6)
    """The task's revision. The default is the latest."""
    state: ItemState | None = None
    """Returns only the items in this state. Running includes those whose run is queued."""
    search: Line = ""
    """Returns only the items that contain this text, in any letter case."""
    start_index: int = Field(0, ge=0, le=10**6)
    """Leaves out the items before this index."""


class DeliveriesQuery(Query):
    test: Line
    """The value of the annotation rota.dev/test-notification."""


class SearchQuery(Query):
    text: Line
    """Text that the object's spec or status has, as compact JSON. An example is `"jobName":"report"`."""


class LogQuery(AttemptQuery):
    tail: int | None = Field(None, ge=0, le=10**9)
    """Returns only this many lines from the end of each container's log."""


class LiveLogQuery(LogQuery):
    container: ObjectName | None = None
    """Returns only this container's log."""
    follow: bool = True
    """With false, the log ends with the lines that are there now."""
    after: Annotated[str, Field(max_length=4096), AfterValidator(checked_positions)] | None = None
    """Where to go on: CONTAINER=POSITION for each container that has had lines, with commas between them."""
    seconds: int = Field(40, ge=1, le=40)
    """How long the response may last."""


class DetailQuery(Query):
    withhold: Annotated[tuple[Line, ...], BeforeValidator(lambda text: text.split(","))] = ()
    """Answers as for a caller who may not get these: any of logs, jobs and jobflows."""


class TemplateQuery(DetailQuery, AttemptQuery):
    pass


class _BothKindsQuery(Query):
    kind: WorkKind | None = None
    """Covers only Jobs or only JobFlows. By default it covers those whose runs or cycles the caller may list."""
    since: Instant | None = None
    """The earliest time, as RFC 3339. For the report, the default is 12 hours ago."""


class ReportQuery(_BothKindsQuery, DetailQuery):
    pass


class FailuresQuery(_BothKindsQuery, DetailQuery, PagedQuery):
    until: Instant | None = None
    """The latest finish time, as RFC 3339."""


class AuditQuery(_BothKindsQuery, PagedQuery):
    until: Instant | None = None
    """The latest time, as RFC 3339."""
    job: ObjectName | None = None
    """Returns only what concerns this Job or JobFlow, its schedules and its runs."""
    action: Annotated[tuple[AuditAction, ...], BeforeValidator(_split_words)] = ()
    """Returns only these actions."""
    user: Line | None = None
    """Returns only what was done in this name."""


class LogSearchQuery(PagedQuery):
    pattern: Annotated[str, Field(min_length=1, max_length=MAX_PATTERN_LENGTH)]
    """An RE2 expression, which is matched against each line."""
    since: Instant | None = None
    """Searches only the runs that finished since then, and those that have not finished."""
    job: ObjectName | None = None
    """Searches only the runs of this Job."""
    schedule: ObjectName | None = None
    """Searches only the runs of this JobSchedule."""
    flow: ObjectName | None = None
    """Searches only the tasks of this JobFlow and of its sub-flows."""
    cycle: ObjectName | None = None
    """Searches only the tasks of this cycle and of its sub-flows."""
    run: Line | None = None
    """Searches only this run. It needs a namespace."""
