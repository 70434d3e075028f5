"""Stores the outputs and the checkpoint of each item of a task that has `forEach`."""

from collections.abc import Collection, Mapping, Sequence

from pydantic import TypeAdapter

from rota.model.arrays import to_json_text
from rota.model.items import ItemResult
from rota.model.outputs import NOT_READ, Output
from rota.store.session import Session

_OUTPUTS = TypeAdapter(dict[int, Mapping[str, Output]])
_OF_TASK = "cycle_key = %(key)s AND task = %(task)s"
_MOST_BYTES_LOOKED_THROUGH = 32_000_000
_ALL_OUTPUTS = f"""SELECT coalesce(json_object_agg(index, outputs::json), '{{}}')::text FROM item_results
    WHERE {_OF_TASK}"""
_SMALLEST_OUTPUTS = f"""WITH given AS MATERIALIZED (
        SELECT index, output.key AS name, output.value FROM item_results
        LEFT JOIN LATERAL json_each(outputs::json) AS output ON true WHERE {_OF_TASK}
    ), sizes AS (
        SELECT name, sum(sum(octet_length(value::text))) OVER (ORDER BY sum(octet_length(value::text)), name) AS total
        FROM given GROUP BY name
    )
    SELECT json_object_agg(index, coalesce(outputs, '{{}}'))::text FROM (
        SELECT index, json_object_agg(name, CASE WHEN total <= %(max_bytes)s THEN value ELSE %(not_read)s::json END)
            FILTER (WHERE name IS NOT NULL) AS outputs
        FROM given LEFT JOIN sizes USING (name) GROUP BY index
    ) AS items"""


async def save(session: Session, cycle_key: str, results: Sequence[ItemResult]) -> None:
    if latest := list({(result.task, result.index): result for result in results}.values()):
        await session.execute(
            """INSERT INTO item_results AS known (cycle_key, task, index, outputs, checkpoint)
            SELECT %(key)s, * FROM unnest(
                %(tasks)s::text[], %(indexes)s::integer[], %(outputs)b::text[], %(checkpoints)s::text[]
            ) ON CONFLICT (cycle_key, task, index)
            DO UPDATE SET outputs = excluded.outputs, checkpoint = coalesce(excluded.checkpoint, known.checkpoint)""",
            key=cycle_key,
            tasks=[result.task for result in latest],
            indexes=[result.index for result in latest],
            outputs=[to_json_text(result.outputs) for result in latest],
            checkpoints=[result.checkpoint for result in latest],
        )


async def clear(session: Session, cycle_key: str, tasks: Collection[str]) -> None:
    if tasks:
        await session.execute(
            "DELETE FROM item_results WHERE cycle_key = %(key)s AND task = ANY(%(tasks)s)",
            key=cycle_key,
            tasks=list(tasks),
        )


async def outputs_of(
    session: Session, cycle_key: str, task: str, max_bytes: int
) -> dict[int, Mapping[str, Output]] | None:
    """Return the outputs of the task's items by index.

    If they take more than `max_bytes`, the largest outputs are NOT_READ in every item. If they take too much even
    to be looked through, return None.
    """
    size = await session.value(
        f"SELECT coalesce(sum(octet_length(outputs)), 0) FROM item_results WHERE {_OF_TASK}",
        key=cycle_key,
        task=task,
    )
    if size > _MOST_BYTES_LOOKED_THROUGH:
        return None
    text = await session.value(
        _ALL_OUTPUTS if size <= max_bytes else _SMALLEST_OUTPUTS,
        key=cycle_key,
        task=task,
        max_bytes=max_bytes,
        not_read=to_json_text(NOT_READ),
    )
    return _OUTPUTS.validate_json(text)


async def checkpoints(
    session: Session, cycle_key: str, items: Sequence[tuple[str, int | None]]
) -> dict[tuple[str, int | None], str | None]:
    """Return the checkpoints of these items, each of which is given as its task and its index."""
    if not items:
        return {}
    rows = await session.rows(
        """SELECT task, index, checkpoint FROM unnest(%(tasks)s::text[], %(indexes)s::integer[]) AS given (task, index)
        JOIN item_results USING (task, index) WHERE cycle_key = %(key)s""",
        key=cycle_key,
        tasks=[task for task, _ in items],
        indexes=[index for _, index in items],
    )
    return {(row["task"], row["index"]): row["checkpoint"] for row in rows}
