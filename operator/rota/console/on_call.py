"""The routes of the report, the audit and the search of logs, and of the repairs that the report offers."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import AwareDatetime, BeforeValidator, Field

from rota.client import (
    AsyncClient,
    AuditRecord,
    Changes,
    InvalidError,
    LogMatch,
    Maintenance,
    Page,
    Report,
    RerunPlan,
    RotaError,
    TemplateRecord,
)
from rota.console.actions import PauseLength
from rota.console.details import AttemptParams
from rota.console.params import NamespaceOrAll, RequestParams, RunParams, ValidName
from rota.console.plain_words import in_plain_words
from rota.console.routing import Routes
from rota.model.audit import AuditAction
from rota.model.records import Record, WorkKind
from rota.resources.durations import parse_duration

_ROWS_PER_PAGE = 50
_LINES_PER_PAGE = 200
_MOST_RERUNS = 200

routes = Routes()


class ScopeParams(RequestParams):
    namespace: NamespaceOrAll


class SpanParams(ScopeParams):
    span: Annotated[timedelta, BeforeValidator(parse_duration)]

    @property
    def since(self) -> datetime:
        return datetime.now(UTC) - self.span


class AuditParams(SpanParams):
    action: AuditAction | None = None
    after: str | None = None


class LogSearchParams(SpanParams):
    pattern: str
    after: str | None = None


class ChangesParams(RunParams):
    kind: WorkKind = "Job"


class CauseParams(ScopeParams):
    since: AwareDatetime
    cause: ValidName


class RerunParams(CauseParams):
    ids: list[str] = Field(max_length=_MOST_RERUNS)
    """The runs that the user has been shown. Any that have failed since are left alone."""


class MaintenanceParams(ScopeParams):
    length: PauseLength
    reason: str = ""
    catch_up: bool = False


class Reran(Record):
    count: int
    errors: list[str]


@routes.get("/report")
async def report(rota: AsyncClient, params: SpanParams) -> Report:
    return await rota.report(since=params.since, namespace=params.namespace)


@routes.get("/audit")
async def audit(rota: AsyncClient, params: AuditParams) -> Page[AuditRecord]:
    actions = [params.action] if params.action else []
    return await rota.audit(
        actions=actions,
        since=params.since,
        limit=_ROWS_PER_PAGE,
        after=params.after,
        namespace=params.namespace,
    )


@routes.get("/matches")
async def matches(rota: AsyncClient, params: LogSearchParams) -> Page[LogMatch]:
    return await rota.search_stored_logs(
        params.pattern,
        since=params.since,
        limit=_LINES_PER_PAGE,
        after=params.after,
        namespace=params.namespace,
    )


@routes.get("/changes")
async def changes(rota: AsyncClient, params: ChangesParams) -> Changes:
    return await rota.changes(params.name, **params.without_name())


@routes.get("/template")
async def template(rota: AsyncClient, params: AttemptParams) -> TemplateRecord:
    return await rota.template(params.name, **params.without_name())


@routes.get("/rerun-plan")
async def rerun_plan(rota: AsyncClient, params: CauseParams) -> RerunPlan:
    plan = await rota.plan_reruns(**dict(params))
    if len(plan.items) > _MOST_RERUNS:
        raise InvalidError(
            f"That is {len(plan.items)} runs. The console reruns up to {_MOST_RERUNS}, and rota rerun any number."
        )
    return plan


@routes.post("/rerun")
async def rerun(rota: AsyncClient, params: RerunParams) -> Reran:
    plan = await rota.plan_reruns(**params.model_dump(exclude={"ids"}))
    shown = [run for run in plan.items if run.id in params.ids]
    errors = []
    for run in shown:
        try:
            await rota.rerun(run)
        except RotaError as error:
            errors.append(f"{run.name}: {in_plain_words(str(error))}")
    return Reran(count=len(shown) - len(errors), errors=errors)


@routes.post("/pause-all")
async def pause_all(rota: AsyncClient, params: MaintenanceParams) -> Maintenance:
    return await rota.pause_all(
        **params.model_dump(exclude={"length"}), until=datetime.now(UTC) + params.length
    )


@routes.post("/resume-all")
async def resume_all(rota: AsyncClient, params: ScopeParams) -> Maintenance:
    return await rota.resume_all(namespace=params.namespace)
