"""The checks of `rota doctor`. Each works with the rights of an ordinary user, and says how to fix a failure."""

from collections.abc import AsyncIterator
from contextlib import suppress
from importlib.metadata import version
from typing import Literal

from rota.client.cluster import KINDS
from rota.client.core import AsyncClient
from rota.client.discovery import SERVICE_SELECTOR
from rota.client.errors import ForbiddenError, NotFoundError, RotaError, as_client_errors
from rota.client.objects import not_ready_condition
from rota.client.permissions import how_to_grant
from rota.kube.api import PODS, ApiError, Json, Resource
from rota.kube.server_facts import CrdRevisions
from rota.model.custom_object import Name
from rota.model.job_records import OperatorRecord, ReceiversRecord
from rota.model.reasons import Reason
from rota.model.records import Record
from rota.policy.flows import check_flow
from rota.policy.flows.declared_values import Neighbours
from rota.policy.flows.naming import named_jobs_of
from rota.policy.flows.undeclared_outputs import HOW_TO_DECLARE, doubtful_uses
from rota.resources.base import GROUP, parse
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.job import JobSpec

_UPGRADE_CRDS = (
    "upgrade the chart with crds.enabled=true, or run: kubectl apply --server-side --force-conflicts -f crds/"
)
_OPERATOR_LOG = "kubectl logs -l app.kubernetes.io/component=operator, in Rota's namespace"
_READ_RIGHTS = (("list", "jobs"), ("list", "jobschedules"), ("list", "jobruns"), ("get", "jobruns/log"))
_WRITE_RIGHTS = (("create", "jobruns"), ("create", "jobs"), ("patch", "jobs"), ("patch", "jobschedules"))


class Finding(Record):
    check: str
    result: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    fix: str | None = None


class _Mistake(Record):
    cause: str
    fix: str


class _ReplicaStatus(Record):
    version: str
    leader: str | None
    problem: str | None
    slots: Json | None
    mistakes: tuple[_Mistake, ...] = ()


class Doctor(AsyncClient):
    async def findings(self) -> AsyncIterator[Finding]:
        user = await self.whoami()
        yield Finding(check="cluster", result="ok", detail=f"{self.context} knows you as {user}")
        yield await self._check_crds()
        yield await self._check_rights(user)
        yield await self._check_flows()
        yield await self._check_workers()
        try:
            replica = await self._records.read_api.get_public(_ReplicaStatus, "/api/v1/scheduler")
        except RotaError as error:
            yield _failure(
                "read API", error, "check that Rota's pods are ready, and the address if you gave one"
            )
            for problem in await self._problems_of_unready_replicas():
                yield _failure("replicas", RotaError(problem), f"find the cause in {_OPERATOR_LOG}")
            for check in ("versions", "leader", "database", "receivers"):
                yield Finding(check=check, result="skipped", detail="Rota cannot be reached")
            return
        operator = None
        try:
            operator = await self._records.read_api.get(
                OperatorRecord, f"{self._records.api_root(None)}/operator"
            )
            yield Finding(
                check="read API", result="ok", detail=f"reached at {self._records.read_api.address}"
            )
        except RotaError as error:
            yield _failure(
                "read API", error, "upgrade the operator, and keep the chart value rbac.reviews true"
            )
        yield _check_versions(replica.version)
        yield _check_leader(replica)
        for mistake in replica.mistakes:
            yield Finding(check="install", result="failed", detail=mistake.cause, fix=mistake.fix)
        yield (database := _check_database(replica, operator))
        if operator and database.result == "ok":
            yield await self._check_receivers()
        else:
            yield Finding(
                check="receivers", result="skipped", detail="it needs the read API and the database"
            )

    async def _problems_of_unready_replicas(self) -> set[str]:
        """The Service does not lead to such a replica, but an administrator may ask its pod."""
        problems = set()
        with suppress(ApiError, RotaError):
            namespace = (await self._records.read_api.likely_homes())[0]
            for pod in await self._cluster.list_objects(PODS, SERVICE_SELECTOR, namespace):
                ports = {
                    port.get("name"): port["containerPort"]
                    for port in pod["spec"]["containers"][0].get("ports", ())
                }
                path = (
                    f"{PODS.collection(namespace)}/https:{pod['metadata']['name']}:{ports.get('https')}/proxy"
                )
                problems.add(
                    (await self._cluster.api.request("GET", f"{path}/api/v1/scheduler", timeout=8))["problem"]
                )
        return set(filter(None, problems))

    async def _check_crds(self) -> Finding:
        try:
            with as_client_errors():
                are_current = await CrdRevisions(self._cluster.api).are_current()
        except RotaError as error:
            return _failure("CRDs", error, "try again")
        if not are_current:
            fix = "check the context, or install Rota's chart"
            return Finding(check="CRDs", result="failed", detail="none is installed", fix=fix)
        if outdated := [kind.name for kind in KINDS if not are_current.get(kind.name)]:
            detail = f"those of {', '.join(outdated)} are missing, or older than this CLI"
            return Finding(check="CRDs", result="failed", detail=detail, fix=_UPGRADE_CRDS)
        return Finding(check="CRDs", result="ok", detail=f"all {len(KINDS)} are installed")

    async def _check_rights(self, user: str) -> Finding:
        """A user who may only read is not broken, so missing write rights are a warning."""
        for rights in (_READ_RIGHTS, _WRITE_RIGHTS):
            if missing := [right for right in rights if not await self.may(*right)]:
                return Finding(
                    check="rights",
                    result="failed" if rights is _READ_RIGHTS else "warning",
                    detail=f"you may not {', '.join(map(' '.join, missing))} in {self.namespace}",
                    fix=how_to_grant(user, *missing[-1], GROUP, self.namespace),
                )
        return Finding(check="rights", result="ok", detail=f"you may read, run and edit in {self.namespace}")

    async def _check_flows(self) -> Finding:
        try:
            flows = await self.candidates("JobFlow", '"forEach"')
            doubts = [doubt for flow in flows for doubt in await self._doubts_about(flow)]
        except RotaError as error:
            return Finding(check="flows", result="skipped", detail=str(error))
        if doubts:
            return Finding(check="flows", result="warning", detail="; ".join(doubts), fix=HOW_TO_DECLARE)
        return Finding(check="flows", result="ok", detail="none depends on an undeclared output of items")

    async def _doubts_about(self, flow: Json) -> list[str]:
        """An invalid flow or Job is passed over, because its own status says what is wrong."""
        try:
            graph = check_flow(parse(JobFlowSpec, flow["spec"]))
        except SpecError:
            return []
        if not any(task.for_each for task in graph.listed):
            return []
        jobs = {}
        for name in {use.job for use in named_jobs_of(graph.listed)}:
            with suppress(SpecError, NotFoundError):
                jobs[name] = parse(JobSpec, (await self.get("Job", name))["spec"])
        flows = {}
        for name in graph.spec.sub_flows:
            with suppress(SpecError, NotFoundError):
                flows[name] = parse(JobFlowSpec, (await self.get("JobFlow", name))["spec"])
        config: Json = {}
        if graph.spec.config_map_name:
            with suppress(ApiError):
                name_of_map = Name(self.namespace, graph.spec.config_map_name)
                config = await self._cluster.api.get(Resource("v1", "configmaps"), name_of_map) or {}
        doubts = doubtful_uses(graph, Neighbours(jobs, flows), config.get("data", {}))
        return [f"in {flow['metadata']['name']}, {doubt}" for doubt in doubts]

    async def _check_workers(self) -> Finding:
        try:
            workers = await self.candidates("JobWorker", '"False"')
        except RotaError as error:
            return Finding(check="workers", result="skipped", detail=str(error))
        reasons = {
            body["metadata"]["name"]: condition["reason"]
            for body in workers
            if (condition := not_ready_condition(body))
        }
        if not reasons:
            return Finding(check="workers", result="ok", detail="none has Ready=False")
        detail = "; ".join(f"{name} is not ready ({reason})" for name, reason in reasons.items())
        fix = f"find the cause with: rota why worker/{next(iter(reasons))}"
        return Finding(check="workers", result="failed", detail=detail, fix=fix)

    async def _check_receivers(self) -> Finding:
        try:
            receivers = await self._records.read_api.get(
                ReceiversRecord, f"{self._records.api_root(None)}/receivers"
            )
            unknown = await self._naming_unknown_receivers()
        except RotaError as error:
            return _failure("receivers", error, "upgrade the operator")
        failing = [f"{item.name} ({item.failing})" for item in receivers.items if item.failing]
        if not receivers.file_is_valid:
            detail, fix = (
                "the latest receivers file is invalid",
                f"correct it; the cause is in {_OPERATOR_LOG}",
            )
        elif unknown:
            detail = f"a receiver that is not available here is named by {', '.join(unknown)}"
            fix = f"correct notify, or list {self.namespace} under that receiver in the chart value receivers"
        elif failing:
            detail = f"notifications could not be delivered to {', '.join(failing)}"
            fix = f"check that receiver's address and the proxy variables; the cause is in {_OPERATOR_LOG}"
        elif receivers.items:
            names = ", ".join(item.name for item in receivers.items)
            return Finding(check="receivers", result="ok", detail=f"no delivery is failing for {names}")
        else:
            detail, fix = (
                f"none serves {self.namespace}",
                "name a Job in notify, or add a receiver to the chart's values",
            )
            return Finding(check="receivers", result="warning", detail=detail, fix=fix)
        return Finding(check="receivers", result="failed", detail=detail, fix=fix)

    async def _naming_unknown_receivers(self) -> list[str]:
        names = []
        for kind in ("Job", "JobFlow", "JobSchedule"):
            try:
                found = await self.candidates(kind, f'"{Reason.RECEIVER_NOT_FOUND}"')
            except ForbiddenError:
                continue
            names += [
                f"{kind} {body['metadata']['name']}"
                for body in found
                if (not_ready_condition(body) or {}).get("reason") == Reason.RECEIVER_NOT_FOUND
            ]
        return names


def _failure(check: str, error: RotaError, default_fix: str) -> Finding:
    """The client's messages give the cause, and then a fix after a semicolon if they know one."""
    detail, _, fix = str(error).partition("; ")
    return Finding(check=check, result="failed", detail=detail, fix=fix or default_fix)


def _check_versions(operator_version: str) -> Finding:
    if (own := version("rota")) == operator_version:
        return Finding(check="versions", result="ok", detail=f"the CLI and the operator are both {own}")
    detail = f"the CLI is {own}, and the operator is {operator_version}"
    return Finding(check="versions", result="warning", detail=detail, fix="upgrade the older of the two")


def _check_leader(replica: _ReplicaStatus) -> Finding:
    if replica.leader and not replica.problem:
        return Finding(check="leader", result="ok", detail=f"{replica.leader} holds the Lease")
    detail = (
        f"the replica is not working: {replica.problem}" if replica.problem else "no replica holds the Lease"
    )
    return Finding(check="leader", result="failed", detail=detail, fix=f"find the cause in {_OPERATOR_LOG}")


def _check_database(replica: _ReplicaStatus, operator: OperatorRecord | None) -> Finding:
    problem = operator.problem if operator and "database" in (operator.problem or "") else None
    if replica.slots is not None and not problem:
        return Finding(check="database", result="ok", detail="the operator can use it")
    return Finding(
        check="database",
        result="failed",
        detail=problem or "the operator gets no answer from it",
        fix="check the pod rota-postgresql-0, or the URL in the Secret that externalDatabase.existingSecret names",
    )
