"""Detects a pooler, such as PgBouncer in transaction mode, that gives one server session to several clients."""

from rota.store.session import Session, connect, translated_errors

_ROUNDS = 3
_SESSION_ID = "SELECT pg_backend_pid()"


async def shares_sessions(url: str) -> bool:
    """Whether two connections ever get the same session, or one gets two. Raises DatabaseError."""
    async with await connect(url) as first, await connect(url) as second:
        with translated_errors():
            own = await Session(first).value(_SESSION_ID)
            for _ in range(_ROUNDS):
                async with second.transaction():
                    if await Session(second).value(_SESSION_ID) == own:
                        return True
                    if await Session(first).value(_SESSION_ID) != own:
                        return True
    return False
