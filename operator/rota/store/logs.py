"""Stores logs as bytes, exactly as the containers wrote them."""

from rota.policy.track.log_tails import LogTails
from rota.store.session import Session


async def save(session: Session, pod_name: str, tails: LogTails) -> None:
    for container, content in tails.contents.items():
        await session.execute(
            """INSERT INTO logs (pod_name, container, content, truncated, broke_off)
            SELECT pod_name, %(container)s, %(content)b, %(truncated)s, %(broke_off)s FROM attempts
            WHERE pod_name = %(pod_name)s AND log <> 'Done'
            ON CONFLICT (pod_name, container) DO UPDATE
            SET content = excluded.content, truncated = excluded.truncated, broke_off = excluded.broke_off""",
            pod_name=pod_name,
            container=container,
            content=content,
            truncated=container in tails.truncated | tails.broken_off,
            broke_off=container in tails.broken_off,
        )


async def tails(session: Session, pod_name: str, size: int) -> dict[str, bytes]:
    """Return the last `size` bytes of each container's log."""
    rows = await session.rows(
        """SELECT container, substring(content FROM greatest(1, length(content) - %(size)s + 1)) AS tail
        FROM logs WHERE pod_name = %(pod_name)s ORDER BY container""",
        pod_name=pod_name,
        size=size,
    )
    return {row["container"]: row["tail"] for row in rows}
