"""Finds out whether the database keeps Rota from working, on a connection of its own."""

import asyncio

from rota.store.session import DatabaseError, Session, connect, translated_errors

_TIMEOUT_SECONDS = 2

# Each of these modes blocks writes. The start of a transaction is hidden from other roles, and then counts as old.
_BLOCKING_LOCK = """SELECT relname, pid FROM pg_locks JOIN pg_class ON pg_class.oid = relation
    LEFT JOIN pg_stat_activity USING (pid)
    WHERE granted AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND relkind = 'r' AND relowner = (SELECT relowner FROM pg_class WHERE oid = to_regclass('leadership'))
        AND pg_table_is_visible(relation) AND coalesce(xact_start < now() - interval '0.5 seconds', true)
    ORDER BY relname LIMIT 1"""


async def blocking_lock(url: str) -> str | None:
    """Describe a lock that another session holds on one of Rota's tables.

    Raises DatabaseError with the cause if the database cannot be reached, or is read-only.
    """
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS), await connect(url) as connection:
            with translated_errors():
                locks = await Session(connection).rows(_BLOCKING_LOCK)
    except TimeoutError:
        raise DatabaseError(f"no answer within {_TIMEOUT_SECONDS} s") from None
    return (
        f"the session with pid {locks[0]['pid']} has locked the table {locks[0]['relname']}"
        if locks
        else None
    )
