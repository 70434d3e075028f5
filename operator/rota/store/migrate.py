"""Brings the schema up to date by applying each new file in migrations/, all in one transaction.

A schema that is newer than this release is accepted, unless one of its migrations declares that older
releases cannot use it.
"""

from importlib.resources import files

from rota.store.session import DatabaseError, Session, connect, translated_errors

_LOCK = 0x726F7461  # "rota"


class UnusableDatabaseError(Exception):
    """The database cannot be used as it is, and trying again will not help."""


def migrations() -> list[str]:
    directory = files(__package__) / "migrations"
    return [
        file.read_text(encoding="utf-8") for file in sorted(directory.iterdir(), key=lambda file: file.name)
    ]


async def migrate(url: str) -> None:
    async with await connect(url) as connection:
        with translated_errors():
            async with connection.transaction():
                await _migrate(Session(connection))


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


async def _migrate(session: Session) -> None:
    # A replica that freezes in here must not hold the lock for long. The timeout does not apply between the
    # messages of a statement that has parameters, so none has any.
    await session.execute("SET LOCAL idle_in_transaction_session_timeout = '3s'")
    await session.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
    if (encoding := await session.value("SHOW server_encoding")) != "UTF8":
        raise UnusableDatabaseError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
    await _require_schema(session)
    await session.execute("CREATE TABLE IF NOT EXISTS schema_versions (version integer PRIMARY KEY)")
    applied, known = (
        await session.value("SELECT coalesce(max(version), 0) FROM schema_versions"),
        migrations(),
    )
    if applied > len(known):
        needed = await session.value("SELECT oldest_version FROM schema_compatibility")
        if needed > len(known):
            raise UnusableDatabaseError(
                f"the database needs a release that knows schema version {needed}, and this one knows only"
                f" {len(known)}; run a newer one"
            )
    for version, script in enumerate(known[applied:], start=applied + 1):
        await session.execute(script)
        await session.execute(f"INSERT INTO schema_versions VALUES ({version})")
