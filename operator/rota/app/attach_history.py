"""Attaches the history of a deleted namespace to the namespace that now has its name."""

from rota.app.process_settings import SettingError
from rota.app.settings import Settings
from rota.kube.api import Api, ApiError
from rota.kube.connection import Access, Connection, NoClusterError
from rota.kube.namespaces import read_namespace
from rota.model.namespace import FormerNamespace, Namespace
from rota.resources.values import format_instant
from rota.store import former_namespaces
from rota.store.former_namespaces import CannotAttachError
from rota.store.session import DatabaseError, connect

__all__ = ["FAILURES", "attach_history", "describe"]

FAILURES = (CannotAttachError, SettingError, NoClusterError, ApiError, DatabaseError)


async def attach_history(
    settings: Settings, access: Access, name: str, *, former_uid: str | None, dry_run: bool
) -> FormerNamespace:
    """Return the former namespace whose history was attached. Raises one of FAILURES."""
    namespace = await _current_namespace(access, name)
    async with await connect(settings.database_url) as connection:
        former = _choose(await former_namespaces.listed(connection, namespace), name, former_uid)
        if not dry_run:
            await former_namespaces.attach(connection, namespace, former.uid)
    return former


def describe(former: FormerNamespace) -> str:
    last_run = format_instant(former.last_run_time) if former.last_run_time else "none"
    return f"{former.uid} (Jobs and flows: {former.jobs}, last run: {last_run})"


async def _current_namespace(access: Access, name: str) -> Namespace:
    connection = await Connection.open(access)
    async with connection.session:
        if namespace := await read_namespace(Api(connection), name):
            return namespace
    raise CannotAttachError(f'there is no namespace "{name}"; create it first')


def _choose(stored: list[FormerNamespace], name: str, uid: str | None) -> FormerNamespace:
    if not stored:
        raise CannotAttachError(f'Rota has no history of an earlier namespace "{name}"')
    if len(matching := [former for former in stored if uid in (None, former.uid)]) != 1:
        raise CannotAttachError(f"give --uid with one of these: {'; '.join(map(describe, stored))}")
    return matching[0]
