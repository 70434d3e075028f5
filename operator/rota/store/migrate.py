"""Brings the schema up to date by applying each new file in migrations/, all in one transaction.

A schema that is newer than this release is accepted, unless one of its migrations declares that older
releases cannot use it.
"""

from importlib.resources import files

from rota.store.session import Session, connect, translated_errors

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


async def _migrate(session: Session) -> None:
    # A replica that freezes in here must not hold the lock for long. The timeout does not apply between the
    # messages of a statement that has parameters, so none has any.
    await session.execute("SET LOCAL idle_in_transaction_session_timeout = '3s'")
    await session.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
    if (encoding := await session.value("SHOW server_encoding")) != "UTF8":
        raise UnusableDatabaseError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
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
