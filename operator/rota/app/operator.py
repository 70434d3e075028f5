"""Wires the operator together, and runs it until SIGTERM or SIGINT."""

import asyncio
import gc
import secrets
import signal
import socket
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from functools import partial

import structlog
import uvloop

from rota.app.http_ports import Urls, open_ports
from rota.app.leadership import Leadership, wait_for_database
from rota.app.process_settings import SettingError
from rota.app.self_check import MustStopError, SelfCheck
from rota.app.settings import Settings, setting_label
from rota.kube.api import Api
from rota.kube.cache import Cache, RolledBackError
from rota.kube.connection import Access, Connection, NoClusterError
from rota.kube.gates import Gates
from rota.kube.lease import Elector
from rota.kube.plain_watch import PlainWatch
from rota.kube.resync import Resync
from rota.kube.reviews import Reviews
from rota.kube.watches import Watches
from rota.model.custom_object import Name
from rota.model.installation import Installation
from rota.policy.flows import conditions
from rota.receivers import Receivers
from rota.resources.kinds import CYCLE, KINDS, RUN
from rota.scheduler.runtime.context import Options
from rota.scheduler.workers.desk import Desk
from rota.store.migrate import UnusableDatabaseError
from rota.store.pool import Pool
from rota.telemetry import health, logs, metrics
from rota.telemetry.supervision import supervised
from rota.web import limits, report, workers
from rota.web.callers import Callers
from rota.web.certificate import Certificate
from rota.web.namespaces import CurrentNamespaces
from rota.web.operator_state import OperatorState
from rota.web.relay import Relay
from rota.web.services import Replica, Services

log = structlog.get_logger()

_LEASE_NAME = "rota"


def run(settings: Settings, access: Access) -> None:
    """Run the operator until it is told to stop. Raises SettingError if it cannot work with these settings."""
    # Otherwise the leader would be held up by its first flow with a condition, and its first object of each kind.
    conditions.environment()
    for kind in KINDS:
        kind.spec.model_rebuild()
    logs.configure(settings.log_level, settings.log_format)
    gc.freeze()
    # A batch keeps thousands of new objects alive, and by default the collector would go through them many times.
    gc.set_threshold(20_000)
    # A request releases the GIL dozens of times. With the default interval, a Lease renewal could wait 5 ms to
    # get it back each time.
    sys.setswitchinterval(0.001)
    try:
        uvloop.run(_until_signalled(settings, access))
    except* (NoClusterError, UnusableDatabaseError) as fatal:
        raise SettingError(str(fatal.exceptions[0])) from None


async def _until_signalled(settings: Settings, access: Access) -> None:
    operator_task = asyncio.create_task(_Operator(settings, access).run())
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            signal_number, lambda: operator_task.cancelling() or operator_task.cancel()
        )
    await asyncio.wait([operator_task])
    if not operator_task.cancelled():
        operator_task.result()
    log.info("Stopped")


class _Operator:
    _self_check: SelfCheck

    def __init__(self, settings: Settings, access: Access) -> None:
        self._settings, self._access = settings, access
        self._waiting_for: str | None = "the database"
        self._cache, self._gates = Cache(settings.max_cache_per_namespace), Gates()
        self._leadership: Leadership | None = None
        self._lease_changed, self._rolled_back = asyncio.Event(), asyncio.Event()
        self._elector = Elector(
            access,
            Name(settings.namespace, _LEASE_NAME),
            identity=f"{socket.gethostname()}_{secrets.token_hex(4)}",
            duration=settings.lease_duration,
            on_change=partial(asyncio.get_running_loop().call_soon_threadsafe, self._lease_changed.set),
            on_rollback=partial(asyncio.get_running_loop().call_soon_threadsafe, self._rolled_back.set),
        )
        metrics.LEASE_AGE.set_function(lambda: self._elector.renewal_age)

    async def run(self) -> None:
        settings, cache = self._settings, self._cache
        async with AsyncExitStack() as stack:
            receivers = _receivers(settings)
            metrics.initialize(max_running=settings.max_running)
            stack.push_async_callback(receivers.close)
            stack.enter_context(supervised("receivers file", receivers.follow_file))
            connection = await Connection.open(self._access)
            await stack.enter_async_context(connection.session)
            api, certificate = Api(connection), _certificate(settings)
            if certificate:
                stack.enter_context(supervised("certificate files", certificate.follow_files))
            pool = await stack.enter_async_context(Pool(settings.database_url, size=limits.CONNECTIONS))
            self._self_check = SelfCheck(api, pool, cache, settings.namespace, certificate)
            tls_name = settings.tls_url.host if settings.tls_url else None
            relay = await stack.enter_async_context(Relay(pool, certificate, tls_name))
            urls = await open_ports(stack, settings, self._services(pool, api, receivers, relay), certificate)
            options = self._options(urls, receivers, certificate)
            await wait_for_database(settings, self._self_check, upgrade=False)
            self._waiting_for = "the API server"
            await Resync(api, cache, settings.watch_namespaces).wait_until_served()
            await self._self_check.wait_until_safe()
            self._elector.start()
            stack.push_async_callback(asyncio.to_thread, self._elector.close)
            after_rollback = False
            while True:
                try:
                    await self._follow_cluster(connection, options, after_rollback=after_rollback)
                except* RolledBackError:
                    log.warning(
                        "etcd was restored from a snapshot, so the cluster is read again from the start"
                    )
                    after_rollback = True
                except* MustStopError:
                    # Older CRDs may have shown objects without some of their fields, so those are read again.
                    await self._self_check.wait_until_safe()
                cache.clear()
                self._rolled_back.clear()

    async def _follow_cluster(
        self, connection: Connection, options: Options, *, after_rollback: bool
    ) -> None:
        """Fill the cache, keep it current, and compete for leadership.

        Raises RolledBackError if etcd is restored, and MustStopError for a grave mistake in the installation.
        """
        settings, cache = self._settings, self._cache
        resync = Resync(Api(connection), cache, settings.watch_namespaces)
        if after_rollback:
            await resync.wait_until_served()
        declared = [store for kind, store in cache.custom_objects.items() if kind not in (RUN, CYCLE)]
        watches = Watches(self._access, declared, settings.watch_namespaces, resync.request)
        watches.start()
        try:
            async with asyncio.TaskGroup() as group:
                for scope in settings.watch_namespaces or [None]:
                    for store in (store for store in cache.stores if store not in declared):
                        group.create_task(PlainWatch(Api(connection), store, scope, resync.request).run())
                group.create_task(resync.run())
                group.create_task(resync.readmit())
                group.create_task(self._self_check.watch())
                await resync.complete.wait()
                if self._waiting_for:
                    self._waiting_for = "the database to be migrated"
                # An upgrade comes last, so that the replica that shuts an earlier release out can lead at once.
                if await wait_for_database(settings, self._self_check, upgrade=True):
                    self._elector.take_at_once()
                self._waiting_for = None
                log.info("Standing by", identity=self._elector.identity)
                self._leadership = Leadership(
                    settings,
                    options,
                    connection,
                    cache,
                    resync,
                    self._elector,
                    self._self_check,
                    after_rollback=after_rollback,
                )
                group.create_task(self._leadership.run(self._lease_changed))
                await self._rolled_back.wait()
                raise RolledBackError
        finally:
            watches.stop()

    def _options(self, urls: Urls, receivers: Receivers, certificate: Certificate | None) -> Options:
        settings = self._settings
        return Options(
            max_running=settings.max_running,
            report_url=urls.report,
            installation=lambda: Installation(
                settings.namespace, urls.tls, certificate.authority if certificate else ""
            ),
            pod_linger=settings.pod_linger,
            max_finished_pods=settings.max_finished_pods,
            max_log_storage=settings.max_log_storage,
            max_run_storage=settings.max_run_storage,
            receivers=receivers,
            gateway_url=str(settings.gateway_url or "") or None,
            has_admission_policy=settings.admission_policy,
            names_are_checked=settings.admission_policy and not settings.admission_exemptions,
            namespaces=settings.watch_namespaces,
            gate_image=settings.gate_image,
            max_held_pods=settings.max_held_pods,
            gates=self._gates,
            worker_url=urls.report.removesuffix(report.PATH) + workers.ROOT,
            own_url=urls.own,
        )

    def _desk(self) -> Desk | None:
        return self._leadership.desk if self._leadership else None

    def _services(self, pool: Pool, api: Api, receivers: Receivers, relay: Relay) -> Services:
        replica = Replica(
            identity=self._elector.identity,
            start_time=datetime.now(UTC),
            leading=lambda: self._desk() is not None,
            leader=lambda: self._elector.holder,
        )
        return Services(
            api=api,
            pool=pool,
            desk=self._desk,
            relay=relay,
            callers=Callers(Reviews(api), self._cache.any_pod),
            namespaces=CurrentNamespaces(api),
            why_not_live=self._why_not_live,
            why_not_ready=self._why_not_ready,
            mistakes=self._self_check.mistakes,
            replica=replica,
            operator_state=OperatorState(self._settings.database_url, replica.leading, replica.leader),
            cache=self._cache,
            gates=self._gates,
            receivers=receivers,
            gateway_url=str(self._settings.gateway_url or "") or None,
            max_running=self._settings.max_running,
            per_job_metrics=self._settings.per_job_metrics,
            metrics_objects_per_namespace=self._settings.metrics_objects_per_namespace,
        )

    def _why_not_ready(self) -> str | None:
        """A replica that was ready stays so after a mistake, so that `rota doctor` and `rota why` can name it."""
        if self._waiting_for is None:
            return None
        return str(self._self_check.obstacle or f"waiting for {self._waiting_for}")

    def _why_not_live(self) -> str | None:
        if self._waiting_for is None and not self._elector.alive:
            return "the elector has died"
        return f"stuck loops: {', '.join(stuck)}" if (stuck := health.stuck_loops()) else None


def _certificate(settings: Settings) -> Certificate | None:
    try:
        return Certificate(settings.tls_directory) if settings.tls_directory else None
    except (OSError, ValueError) as error:
        raise SettingError(f"{setting_label('tls_directory')}: {error}") from None


def _receivers(settings: Settings) -> Receivers:
    try:
        return Receivers(settings.receivers_file)
    except ValueError as error:
        raise SettingError(f"{setting_label('receivers_file')}: {error}") from None
