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
from aiohttp import web

from rota.app.leadership import Leadership, wait_for_database
from rota.app.process_settings import Address, SettingError
from rota.app.settings import Settings, setting_label
from rota.kube.api import Api
from rota.kube.cache import Cache, RolledBackError
from rota.kube.connection import Access, Connection, NoClusterError
from rota.kube.gates import Gates
from rota.kube.lease import Elector
from rota.kube.pod_watch import PodWatch
from rota.kube.resync import Resync
from rota.kube.reviews import Reviews
from rota.kube.watches import Watches
from rota.model.custom_object import Name
from rota.policy.flows import conditions
from rota.receivers import Receivers
from rota.resources.kinds import KINDS
from rota.scheduler.runtime.context import Options
from rota.store.migrate import UnusableDatabaseError
from rota.store.pool import Pool
from rota.telemetry import health, logs, metrics
from rota.web import limits, report
from rota.web.callers import Callers
from rota.web.namespaces import CurrentNamespaces
from rota.web.operator_state import OperatorState
from rota.web.server import application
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
    # A request releases the GIL dozens of times. With the default interval, a Lease renewal could wait 5 ms to
    # get it back each time.
    sys.setswitchinterval(0.001)
    try:
        asyncio.run(_until_signalled(settings, access))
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
    def __init__(self, settings: Settings, access: Access) -> None:
        self._settings, self._access = settings, access
        self._waiting_for: str | None = "the database"
        self._cache, self._gates = Cache(), Gates()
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
            stack.callback(asyncio.create_task(receivers.follow_file()).cancel)
            connection = await Connection.open(self._access)
            await stack.enter_async_context(connection.session)
            options = Options(
                max_running=settings.max_running,
                report_url=await self._start_http_server(stack, Api(connection), receivers),
                pod_linger=settings.pod_linger,
                max_finished_pods=settings.max_finished_pods,
                receivers=receivers,
                gateway_url=str(settings.gateway_url or "") or None,
                own_namespace=settings.namespace,
                namespaces=settings.watch_namespaces,
                gate_image=settings.gate_image,
                max_held_pods=settings.max_held_pods,
                gates=self._gates,
            )
            await wait_for_database(settings.database_url)
            self._waiting_for = "the API server"
            await Resync(Api(connection), cache, settings.watch_namespaces).wait_until_served()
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
                cache.clear()
                self._rolled_back.clear()
                after_rollback = True

    async def _follow_cluster(
        self, connection: Connection, options: Options, *, after_rollback: bool
    ) -> None:
        """Fill the cache, keep it current, and compete for leadership.

        Raises RolledBackError if etcd is restored.
        """
        settings, cache = self._settings, self._cache
        resync = Resync(Api(connection), cache, settings.watch_namespaces)
        if after_rollback:
            await resync.wait_until_served()
        watches = Watches(self._access, cache, settings.watch_namespaces, resync.request)
        watches.start()
        try:
            async with asyncio.TaskGroup() as group:
                for scope in settings.watch_namespaces or [None]:
                    group.create_task(PodWatch(Api(connection), cache.pods, scope, resync.request).run())
                group.create_task(resync.run())
                await resync.complete.wait()
                self._waiting_for = None
                log.info("Standing by", identity=self._elector.identity)
                self._leadership = Leadership(
                    settings,
                    options,
                    connection,
                    cache,
                    resync,
                    self._elector,
                    after_rollback=after_rollback,
                )
                group.create_task(self._leadership.run(self._lease_changed))
                await self._rolled_back.wait()
                raise RolledBackError
        finally:
            watches.stop()

    async def _start_http_server(self, stack: AsyncExitStack, api: Api, receivers: Receivers) -> str:
        """Start serving HTTP, and return the URL that pods send their reports to."""
        pool = await stack.enter_async_context(Pool(self._settings.database_url, size=limits.CONNECTIONS))
        services = self._services(pool, api, receivers)
        runner = web.AppRunner(application(services), access_log=None, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        host, port = self._settings.listen
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise SettingError(
                f"{setting_label('listen')}: cannot listen on {host}:{port}: {error.strerror}"
            ) from None
        address = Address(host, runner.addresses[0][1])
        log.info("Listening", **address._asdict())
        return str(self._settings.report_url or _report_url(address))

    def _services(self, pool: Pool, api: Api, receivers: Receivers) -> Services:
        replica = Replica(
            identity=self._elector.identity,
            start_time=datetime.now(UTC),
            leading=lambda: self._leadership is not None and self._leadership.leading,
            leader=lambda: self._elector.holder,
        )
        return Services(
            pool=pool,
            callers=Callers(Reviews(api), self._cache.pods),
            namespaces=CurrentNamespaces(api),
            why_not_live=self._why_not_live,
            why_not_ready=lambda: self._waiting_for and f"waiting for {self._waiting_for}",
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

    def _why_not_live(self) -> str | None:
        if self._waiting_for is None and not self._elector.alive:
            return "the elector has died"
        return f"stuck loops: {', '.join(stuck)}" if (stuck := health.stuck_loops()) else None


def _report_url(address: Address) -> str:
    host = socket.gethostname() if address.host in ("", "0.0.0.0", "::") else address.host
    return f"http://{f'[{host}]' if ':' in host else host}:{address.port}{report.PATH}"


def _receivers(settings: Settings) -> Receivers:
    try:
        return Receivers(settings.receivers_file)
    except ValueError as error:
        raise SettingError(f"{setting_label('receivers_file')}: {error}") from None
