"""Stores logs as bytes, exactly as the containers wrote them."""

from collections.abc import Collection, Mapping

from rota.store.session import Session


async def save(
    session: Session, pod_name: str, contents: Mapping[str, bytearray], truncated: Collection[str]
) -> None:
    """Store each container's log. `truncated` names the containers whose logs have lost their beginning."""
    for container, content in contents.items():
        await session.execute(
            """INSERT INTO logs SELECT pod_name, %(container)s, %(content)b, %(truncated)s FROM attempts
            WHERE pod_name = %(pod_name)s AND log <> 'Done'
            ON CONFLICT (pod_name, container) DO UPDATE
            SET content = excluded.content, truncated = excluded.truncated""",
            pod_name=pod_name,
            container=container,
            content=content,
            truncated=container in truncated,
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
