"""Stores logs as bytes, exactly as the containers wrote them."""

from collections.abc import Mapping

from rota.policy.track.log_tails import LogTails, last_line
from rota.store.session import Session


async def save(session: Session, attempt_name: str, tails: LogTails) -> None:
    for container, content in tails.contents.items():
        await session.execute(
            """INSERT INTO logs (attempt_name, container, content, truncated, broke_off, last_line)
            SELECT name, %(container)s, %(content)b, %(truncated)s, %(broke_off)s, %(last_line)s FROM attempts
            WHERE name = %(attempt_name)s AND log <> 'Done'
            ON CONFLICT (attempt_name, container) DO UPDATE
            SET content = excluded.content, truncated = excluded.truncated, broke_off = excluded.broke_off,
                last_line = excluded.last_line""",
            last_line=last_line(content),
            attempt_name=attempt_name,
            container=container,
            content=content,
            truncated=container in tails.truncated | tails.broken_off,
            broke_off=container in tails.broken_off,
        )


async def add(session: Session, by_attempt: Mapping[str, LogTails]) -> None:
    """Store the logs of attempts that end in this transaction, all in one statement."""
    parts = [(name, container, tails) for name, tails in by_attempt.items() for container in tails.contents]
    if parts:
        await session.execute(
            """INSERT INTO logs (attempt_name, container, content, truncated, broke_off, last_line)
            SELECT * FROM unnest(
                %(names)s::text[], %(containers)s::text[], %(contents)b::bytea[], %(cut)s::bool[], %(broken)s::bool[],
                %(last_lines)s::text[]
            ) ON CONFLICT DO NOTHING""",
            names=[name for name, _, _ in parts],
            containers=[container for _, container, _ in parts],
            contents=[tails.contents[container] for _, container, tails in parts],
            last_lines=[last_line(tails.contents[container]) for _, container, tails in parts],
            cut=[container in tails.truncated | tails.broken_off for _, container, tails in parts],
            broken=[container in tails.broken_off for _, container, tails in parts],
        )


async def tails(session: Session, attempt_name: str, size: int) -> dict[str, bytes]:
    """Return the last `size` bytes of each container's log."""
    rows = await session.rows(
        """SELECT container, substring(content FROM greatest(1, length(content) - %(size)s + 1)) AS tail
        FROM logs WHERE attempt_name = %(attempt_name)s ORDER BY container""",
        attempt_name=attempt_name,
        size=size,
    )
    return {row["container"]: row["tail"] for row in rows}
