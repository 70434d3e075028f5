"""The client for programs that use asyncio. It has a part for each topic, and offers their methods as its own."""

import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Self

import aiohttp

from rota.client.actions import CycleActions
from rota.client.backfill import Backfills
from rota.client.cluster import Cluster
from rota.client.delegation import call_of, generator_of
from rota.client.errors import as_client_errors
from rota.client.log_search import LogSearch
from rota.client.logs import Logs
from rota.client.notifying import NotificationTests
from rota.client.on_call import OnCall
from rota.client.pausing import Pauses
from rota.client.read_api import ReadApi
from rota.client.reading import Records
from rota.client.registering import Registration
from rota.client.rerunning import Reruns
from rota.client.restoring import Restoration
from rota.client.running import Runs
from rota.client.schedules import Schedules
from rota.client.task_backfill import TaskBackfills
from rota.client.why import Explanation, explain
from rota.kube.api import Api
from rota.kube.connection import Access, Connection, own_namespace
from rota.model.installation import AUTHORITY_FILE, SERVER_FILE
from rota.model.target import Target
from rota.resources.template import ROTA_DIRECTORY

_REPORT_PATH = "/api/v1/report"


class AsyncClient:
    """A client for programs that use asyncio.

    Use it from one event loop, where calls may overlap. Every failure raises a RotaError.
    """

    def __init__(
        self, api: Api, read_api: ReadApi, namespace: str, context: str, username: str | None = None
    ) -> None:
        self.context = context
        """The name of the kubeconfig context, or "in-cluster"."""
        self._cluster = Cluster(api, namespace, username)
        self._records = Records(self._cluster, read_api)
        self._runs = Runs(self._cluster, self._records)
        self._restoration = Restoration(self._cluster, self._records)
        self._actions = CycleActions(self._cluster, self._runs, self._restoration)
        self._schedules = Schedules(self._cluster)
        self._task_backfills = TaskBackfills(self._records, self._runs, self._actions, self._schedules)
        self._logs = Logs(self._cluster, self._records)
        self._pauses = Pauses(self._cluster, self._records)
        self._on_call = OnCall(self._records)
        self._log_search = LogSearch(self._records, self._logs)
        self._reruns = Reruns(self._cluster, self._records, self._runs, self._actions)
        self._registration = Registration(self._cluster)
        self._backfills = Backfills(self._cluster, self._records, self._schedules)
        self._notification_tests = NotificationTests(self._cluster, self._records)

    @property
    def namespace(self) -> str:
        """The namespace for calls that do not give one."""
        return self._cluster.namespace

    @namespace.setter
    def namespace(self, namespace: str) -> None:
        self._cluster.namespace = namespace

    @classmethod
    @asynccontextmanager
    async def connect(cls, target: Target | None = None) -> AsyncIterator[Self]:
        """Connects to the cluster.

        By default it uses KUBECONFIG, then the pod's service account, then ~/.kube/config.
        """
        target = _with_defaults(target or Target())
        with as_client_errors():
            connection = await Connection.open(Access(target.kubeconfig, target.context))
        async with connection.session, aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as direct:
            read_api = ReadApi(connection, direct, target)
            yield cls(Api(connection), read_api, target.namespace or connection.namespace, connection.context)

    async def why(
        self,
        name: str,
        *,
        kind: str | None = None,
        at: datetime | str | None = None,
        zone: tzinfo | None = None,
        namespace: str | None = None,
    ) -> Explanation:
        """Explains why a Job, schedule, run or cycle is waiting, did not run, or failed.

        With `at`, it explains what happened at that time. Times are shown in `zone`, or else in the schedule's zone.
        """
        return await explain(
            self, self._cluster.reference(name, namespace), kind, None if at is None else str(at), zone
        )

    def post_lines(self, path: str, body: bytes) -> AsyncGenerator[bytes]:
        """Sends JSON to one of Rota's routes, and yields the lines of the answer."""
        return self._records.read_api.post_lines(path, body)

    whoami = call_of("_cluster", Cluster.whoami)
    may = call_of("_cluster", Cluster.may)
    get = call_of("_cluster", Cluster.get)
    look_up = call_of("_cluster", Cluster.look_up)
    find = call_of("_cluster", Cluster.find)
    names = call_of("_cluster", Cluster.names)
    namespaces = call_of("_cluster", Cluster.namespaces)
    namespaces_with_jobs = call_of("_cluster", Cluster.namespaces_with_jobs)
    cronjobs = call_of("_cluster", Cluster.cronjobs)

    operator_problem = call_of("_records", Records.operator_problem)
    operator_state = call_of("_records", Records.operator_state)
    jobs = call_of("_records", Records.jobs)
    job = call_of("_records", Records.job)
    history = call_of("_records", Records.history)
    skips = call_of("_records", Records.skips)
    groups = call_of("_records", Records.groups)
    queue = call_of("_records", Records.queue)
    pools = call_of("_records", Records.pools)
    statistics = call_of("_records", Records.statistics)
    run = call_of("_records", Records.run)
    messages = call_of("_records", Records.messages)
    candidates = call_of("_records", Records.candidates)
    cycle = call_of("_records", Records.cycle)
    items = call_of("_records", Records.items)
    allowed_actions = call_of("_records", Records.allowed_actions)
    problems = call_of("_records", Records.problems)

    submit = call_of("_runs", Runs.submit)
    start_cycle = call_of("_runs", Runs.start_cycle)
    status = call_of("_runs", Runs.status)
    wait = call_of("_runs", Runs.wait)
    stop = call_of("_runs", Runs.stop)
    prioritize = call_of("_runs", Runs.prioritize)
    cancel = call_of("_runs", Runs.cancel)
    set_trigger_token = call_of("_runs", Runs.set_trigger_token)

    pause = call_of("_pauses", Pauses.pause)
    resume = call_of("_pauses", Pauses.resume)
    pause_all = call_of("_pauses", Pauses.pause_all)
    resume_all = call_of("_pauses", Pauses.resume_all)
    drain = call_of("_pauses", Pauses.drain)

    report = call_of("_on_call", OnCall.report)
    audit = call_of("_on_call", OnCall.audit)
    changes = call_of("_on_call", OnCall.changes)
    template = call_of("_on_call", OnCall.template)

    plan_reruns = call_of("_reruns", Reruns.plan_reruns)
    plan_rerun = call_of("_reruns", Reruns.plan_rerun)
    rerun = call_of("_reruns", Reruns.rerun)

    act = call_of("_actions", CycleActions.act)
    actions_are_postponed = call_of("_actions", CycleActions.actions_are_postponed)
    action_outcome = call_of("_actions", CycleActions.action_outcome)

    schedules_of = call_of("_schedules", Schedules.schedules_of)
    zone_of_flow = call_of("_schedules", Schedules.zone_of_flow)
    compile = call_of("_schedules", Schedules.compile)
    coming = call_of("_schedules", Schedules.coming)

    logs = generator_of("_logs", Logs.logs)
    search_logs = generator_of("_log_search", LogSearch.search_logs)
    search_stored_logs = call_of("_log_search", LogSearch.search_stored_logs)

    register = call_of("_registration", Registration.register)

    backfill = generator_of("_backfills", Backfills.backfill)
    backfill_task = generator_of("_task_backfills", TaskBackfills.backfill_task)
    restore = call_of("_restoration", Restoration.restore)

    test_notifications = call_of("_notification_tests", NotificationTests.test_notifications)


def _with_defaults(target: Target) -> Target:
    """Fills in Rota's location from environment variables. What the caller has given takes precedence."""
    variables = {name: value for name, value in os.environ.items() if value}
    if not (target.server or target.rota_namespace or target.rota_service):
        server = variables.get("ROTA_SERVER")
        target = replace(target, server=server) if server else _with_server_of_own_pod(target, variables)
    return replace(
        target,
        ca_file=target.ca_file or variables.get("ROTA_CA_FILE"),
        rota_namespace=target.rota_namespace or variables.get("ROTA_NAMESPACE"),
        rota_service=target.rota_service or variables.get("ROTA_SERVICE"),
    )


def _with_server_of_own_pod(target: Target, variables: dict[str, str]) -> Target:
    """Adds the operator's address if this is a pod that Rota started, since such a pod is told it."""
    url = variables.get("ROTA_REPORT_URL", "").partition("?")[0]
    uses_pod_identity = own_namespace() and not (
        target.kubeconfig or target.context or "ROTA_NAMESPACE" in variables
    )
    if not (uses_pod_identity and url.endswith(_REPORT_PATH)):
        return target
    if (server_file := Path(ROTA_DIRECTORY, SERVER_FILE)).exists():
        return replace(target, server=server_file.read_text(), ca_file=f"{ROTA_DIRECTORY}/{AUTHORITY_FILE}")
    return replace(target, server=url.removesuffix(_REPORT_PATH))
