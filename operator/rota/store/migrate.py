"""Brings the schema up to date by applying each new file in migrations/, in a transaction of its own.

So an upgrade that is interrupted goes on from the file that it had reached, and the leader of an earlier release
can work between two files. Once a file has shut that release out, nobody can, so the rest join its transaction.

A schema that is newer than this release is accepted, unless one of its migrations declares that older
releases cannot use it.
"""

import asyncio
import time
from functools import cache
from importlib.resources import files

import structlog

from rota.store import upgrade_dump
from rota.store.session import Connection, DatabaseError, Session, connect, translated_errors

log = structlog.get_logger()

_LOCK = 0x726F7461  # "rota"
# A slow migration has held up the leader of an earlier release, which then gets time to fire what is due.
_SLOW_SECONDS = 0.5
_SECONDS_TO_CATCH_UP = 1
# The leader waits behind a migration that waits for a lock, as it does for the whole of a dump. So the migration gives
# up and is tried again. This is longer than the second after which PostgreSQL cancels an autovacuum that is in the way.
_LOCK_TIMEOUT = "2s"


class UnusableDatabaseError(Exception):
    """The database cannot be used as it is, and trying again will not help."""


@cache
def migrations() -> list[str]:
    directory = files(__package__) / "migrations"
    return [
        file.read_text(encoding="utf-8") for file in sorted(directory.iterdir(), key=lambda file: file.name)
    ]


async def migrate(url: str, *, upgrade: bool = True, dump_first: bool = False) -> bool:
    """Apply the new migrations, and return whether this call has shut an earlier release out.

    Without `upgrade`, a database that an earlier release has set up is only checked. With `dump_first`, such a
    database stays as it is, and DatabaseError is raised, until the chart's backup pod has dumped it.
    """
    async with await connect(url) as connection:
        session = Session(connection)
        with translated_errors():
            async with connection.transaction():
                found = await _lock_and_check(session)
                if found >= len(migrations()) or (found and not upgrade):
                    return False
                needs_dump = dump_first and await _has_had_a_leader(session, found)
                awaits_dump = needs_dump and not await upgrade_dump.request(session, found)
            if awaits_dump:
                raise DatabaseError(
                    "it must be dumped before it is migrated; if this lasts, read the log of the Deployment rota-backup"
                )
            applied_the_last = await _apply_all(connection, is_upgrade=found > 0)
            return applied_the_last and 0 < found < await _oldest_version(session)


async def is_empty(url: str) -> bool:
    """Whether the database knows of no Job, as a new one does."""
    async with await connect(url) as connection:
        session = Session(connection)
        with translated_errors():
            if await session.value("SELECT to_regclass('jobs') IS NULL"):
                return True
            return bool(await session.value("SELECT NOT EXISTS (SELECT FROM jobs)"))


async def _require_schema(session: Session) -> None:
    """On some managed servers, such as Azure's, even the database's owner may not create tables in `public`."""
    (row,) = await session.rows(
        """SELECT coalesce(has_schema_privilege(current_schema(), 'CREATE'), false) AS allowed,
            quote_ident(coalesce(current_schema(), 'public')) AS schema, quote_ident(current_user) AS role,
            quote_ident(current_database()) AS database"""
    )
    if not row["allowed"]:
        raise DatabaseError(
            f"Rota may not create tables; as an administrator, connect to the database {row['database']} and run:"
            f" GRANT USAGE, CREATE ON SCHEMA {row['schema']} TO {row['role']};"
        )


async def _lock_and_check(session: Session) -> int:
    """Return the schema's version. Raises UnusableDatabaseError if this release cannot use the database."""
    # A replica that freezes in here must not hold the lock for long. The timeout does not apply between the
    # messages of a statement that has parameters, so none has any.
    await session.execute("SET LOCAL idle_in_transaction_session_timeout = '3s'")
    await session.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
    if (encoding := await session.value("SHOW server_encoding")) != "UTF8":
        raise UnusableDatabaseError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
    await _require_schema(session)
    await session.execute("CREATE TABLE IF NOT EXISTS schema_versions (version integer PRIMARY KEY)")
    applied: int = await session.value("SELECT coalesce(max(version), 0) FROM schema_versions")
    known = len(migrations())
    if applied > known and (needed := await _oldest_version(session)) > known:
        raise UnusableDatabaseError(
            f"the database needs a release that knows schema version {needed}, and this one knows only"
            f" {known}; run a newer one"
        )
    return applied


async def _oldest_version(session: Session) -> int:
    return int(await session.value("SELECT oldest_version FROM schema_compatibility"))


async def _has_had_a_leader(session: Session, version: int) -> bool:
    """Whether there is anything to dump. There is not while another replica is setting up a new database."""
    return version > 0 and bool(await session.value("SELECT EXISTS (SELECT FROM leadership)"))


async def _apply_all(connection: Connection, *, is_upgrade: bool) -> bool:
    """Apply each missing migration. Return False if another replica has applied the last one."""
    session = Session(connection)
    while True:
        async with connection.transaction():
            version = await _lock_and_check(session) + 1
            if version > len(migrations()):
                return False
            began = time.monotonic()
            await _apply(session, version)
            if is_upgrade and await _oldest_version(session) == version:
                while version < len(migrations()):
                    version += 1
                    await _apply(session, version)
        seconds = time.monotonic() - began
        if is_upgrade:
            log.info("Migrated the database", version=version, seconds=round(seconds, 2))
        if version == len(migrations()):
            return True
        if is_upgrade and seconds > _SLOW_SECONDS:
            await asyncio.sleep(_SECONDS_TO_CATCH_UP)


async def _apply(session: Session, version: int) -> None:
    await session.execute(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'")
    if version > 1:
        # Every transaction of a leader locks this table first. Doing the same here rules out a deadlock with one.
        await session.execute("LOCK TABLE leadership")
    await session.execute(migrations()[version - 1])
    await session.execute(f"INSERT INTO schema_versions VALUES ({version})")
    if version == len(migrations()):
        await upgrade_dump.forget(session)
