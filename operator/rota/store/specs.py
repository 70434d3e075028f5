"""Stores each spec of a Job or JobFlow once, under its digest, so that an attempt keeps the spec it started
with.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from cachetools import LRUCache

from rota.resources.base import parse
from rota.resources.kinds import KINDS
from rota.resources.runnable import RunnableSpec
from rota.store.session import Session

MAX_FORMER_BYTES = 32 * 2**20
"""How much of the specs that its Jobs and flows had before is kept for one namespace."""

_MODELS = {kind.name: kind.spec for kind in KINDS if issubclass(kind.spec, RunnableSpec)}
_ENTRY_OVERHEAD = 400

# A digest always means the same spec, so no entry goes stale. The size is counted in characters of JSON.
_parsed: LRUCache[str, tuple[RunnableSpec, int]] = LRUCache(
    8_000_000, getsizeof=lambda entry: entry[1] + _ENTRY_OVERHEAD
)


def digest_of(kind: str, body: str) -> str:
    return hashlib.blake2b(f"{kind}:{body}".encode(), digest_size=16).hexdigest()


def parsed(kind: str, body: str) -> RunnableSpec:
    """Parse a spec from JSON, or take it from the cache. Raises SpecError if it is invalid."""
    digest = digest_of(kind, body)
    if digest not in _parsed:
        _parsed[digest] = parse(_MODELS[kind], json.loads(body)), len(body)
    return _parsed[digest][0]


async def add(session: Session, kind: str, bodies: Mapping[str, str]) -> None:
    """Store the specs that are not stored yet. `bodies` maps each digest to the spec's JSON."""
    if bodies:
        await session.execute(
            """INSERT INTO specs (kind, digest, body)
            SELECT %(kind)s, * FROM unnest(%(digests)s::text[], %(bodies)b::text[]) ON CONFLICT DO NOTHING""",
            kind=kind,
            digests=list(bodies),
            bodies=list(bodies.values()),
        )


async def load(session: Session, digests: Iterable[str | None]) -> dict[str | None, RunnableSpec]:
    wanted = set(filter(None, digests))
    found: dict[str | None, RunnableSpec] = {
        digest: _parsed[digest][0] for digest in wanted if digest in _parsed
    }
    if missing := list(wanted - found.keys()):
        for row in await session.rows("SELECT * FROM specs WHERE digest = ANY(%(digests)s)", digests=missing):
            found[row["digest"]] = parsed(row["kind"], row["body"])
    return found


async def bodies(session: Session, digests: Iterable[str | None]) -> dict[str | None, str]:
    """Return the specs as they were written, in JSON."""
    wanted = list(set(filter(None, digests)))
    statement = "SELECT digest, body FROM specs WHERE digest = ANY(%(digests)s)"
    rows = await session.rows(statement, digests=wanted) if wanted else []
    return {row["digest"]: row["body"] for row in rows}


async def keep_for_history(session: Session, replaced: Collection[tuple[int, str]], now: datetime) -> None:
    """Keep the specs that are no longer in force, each given with the id of its Job, for the runs that used them."""
    if replaced:
        await session.execute(
            """INSERT INTO former_specs SELECT *, %(now)s FROM unnest(%(ids)s::bigint[], %(digests)s::text[])
            ON CONFLICT (job_id, digest) DO UPDATE SET replace_time = excluded.replace_time""",
            ids=[job_id for job_id, _ in replaced],
            digests=[digest for _, digest in replaced],
            now=now,
        )


async def delete_unused(session: Session) -> None:
    # Runs leave history in the order of their ends, and not of their starts. The day allows for a long one.
    await session.execute(
        f"""DELETE FROM former_specs WHERE (job_id, digest) IN (
            SELECT job_id, digest FROM (
                SELECT job_id, digest, replace_time, running, sum(octet_length(body) + {_ENTRY_OVERHEAD})
                    OVER (PARTITION BY namespace ORDER BY replace_time DESC, job_id, digest) AS total
                FROM former_specs JOIN specs USING (digest) JOIN jobs ON id = job_id
            ) AS former
            WHERE total > {MAX_FORMER_BYTES} OR running = 0 AND NOT EXISTS (
                SELECT FROM (
                    SELECT create_time FROM runs WHERE job_id = former.job_id AND finish_time IS NOT NULL
                    ORDER BY finish_time LIMIT 1
                ) AS oldest WHERE create_time < replace_time + interval '1 day'
            )
        )"""
    )
    await session.execute(
        """DELETE FROM specs WHERE digest = ANY(ARRAY(
            SELECT digest FROM specs
            EXCEPT SELECT unnest(ARRAY[latest_spec, spec, accepted_spec]) FROM jobs
            EXCEPT SELECT digest FROM former_specs
            EXCEPT SELECT spec FROM cycles
            EXCEPT SELECT spec FROM attempts WHERE state <> 'Ended'
            EXCEPT SELECT spec FROM attempts WHERE in_cluster AND state = 'Ended'
        ))"""
    )
