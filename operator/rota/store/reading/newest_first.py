"""Pages through the runs or skips of many Jobs at once, using an index that is ordered only within each Job.

A page reads a bounded number of rows. It picks the Jobs that have the newest rows, and reads only the newest
few of each. The *frontier* is the newest point at which that reading was cut off: nothing newer than it can
have been missed, so the page ends there at the latest. A filter that matches few rows therefore gives a short
page and a cursor, and never scans the table.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import AwareDatetime, TypeAdapter

from rota.resources.values import EPOCH, LAST_INSTANT, Line, time_after
from rota.store.reading.scope import OWNER, JobScope, read_cursor, write_cursor
from rota.store.session import Row, Session

_ROWS_PER_PAGE = 10_000
_CURSOR: TypeAdapter[tuple[datetime, str]] = TypeAdapter(tuple[AwareDatetime, Line])


@dataclass(frozen=True, kw_only=True)
class Listing:
    """Describes what to list. The names and filters are put into SQL, so values must go in `parameters`."""

    table: str
    time: str
    """The column by which the rows are ordered."""
    tiebreaker: str
    """A column that is unique together with `time`."""
    index_filter: str = "true"
    """A condition that an index can answer."""
    row_filter: str = "true"
    """A condition that has to be checked on each row."""
    parameters: Mapping[str, object]
    since: datetime | None = None
    until: datetime | None = None

    def newest(self, job_id: str, columns: str, limit: str) -> str:
        """Return a subquery for one Job's newest rows after the cursor."""
        return f"""SELECT {self.time} AS at, {self.tiebreaker} AS tie {columns} FROM {self.table}
            WHERE job_id = {job_id} AND {self.index_filter}
                AND {self.time} >= %(since)s AND ({self.time}, {self.tiebreaker}) < (%(at)s, %(tie)s)
            ORDER BY {self.time} DESC, {self.tiebreaker} DESC LIMIT {limit}"""


async def page(
    session: Session, listing: Listing, scope: JobScope, *, limit: int, after: str | None
) -> tuple[list[Row], str | None]:
    """Return one page of rows, each with its Job's `owner_*` columns, and the cursor of the next page."""
    beginning = (time_after(listing.until or LAST_INSTANT, timedelta(microseconds=1)), "")
    at, tie = read_cursor(after, _CURSOR) if after else beginning
    parameters = {
        **listing.parameters,
        **scope.parameters,
        "since": listing.since or EPOCH,
        "at": at,
        "tie": tie,
    }
    heads = await session.rows(
        f"""SELECT jobs.id, at, tie FROM jobs, LATERAL ({listing.newest("jobs.id", "", "1")}) AS head
        WHERE {scope.condition} ORDER BY at DESC, tie DESC LIMIT %(most)s""",
        **parameters,
        most=limit + 1,
    )
    if not heads:
        return [], None
    depth = _ROWS_PER_PAGE // len(heads)
    # The planner assumes that every Job is of average size, and would read all rows of a large one to sort
    # them.
    await session.execute("SET LOCAL enable_bitmapscan = off")
    await session.execute("SET LOCAL enable_seqscan = off")
    parameters |= {"ids": [head["id"] for head in heads], "limit": limit + 1}
    # Read one page's worth of each Job first, and read deeper only if that does not fill the page.
    for parameters["depth"] in sorted({min(limit + 1, depth), depth}):
        matches, frontier = await _find_matches(session, listing, parameters, heads[limit:])
        if len(matches) >= limit or frontier is None:
            break
    rows = await _rows_at(session, listing, matches[:limit])
    end = matches[limit - 1] if len(matches) > limit else frontier
    return rows, write_cursor(_sort_key(end)) if end else None


async def _find_matches(
    session: Session, listing: Listing, parameters: Mapping[str, object], unread_jobs: list[Row]
) -> tuple[list[Row], Row | None]:
    """Return the sort keys of the matching rows that are not older than the frontier, and the frontier."""
    found = await session.rows(
        f"""WITH seen AS (
            SELECT id, own.* FROM unnest(%(ids)s::bigint[]) AS id, LATERAL (
                SELECT *, row_number() OVER (ORDER BY at DESC, tie DESC) = %(depth)s AS cut
                FROM ({listing.newest("id", f", {listing.row_filter} AS wanted", "%(depth)s")}) AS newest
            ) AS own
        )
        (SELECT id, at, tie, false AS cut FROM seen WHERE wanted ORDER BY at DESC, tie DESC LIMIT %(limit)s)
        UNION ALL
        (SELECT id, at, tie, true FROM seen WHERE cut ORDER BY at DESC, tie DESC LIMIT 1)""",
        **parameters,
    )
    frontier = max([*unread_jobs, *(row for row in found if row["cut"])], key=_sort_key, default=None)
    matches = (
        row for row in found if not row["cut"] and (not frontier or _sort_key(row) >= _sort_key(frontier))
    )
    return sorted(matches, key=_sort_key, reverse=True), frontier


async def _rows_at(session: Session, listing: Listing, matches: list[Row]) -> list[Row]:
    return await session.rows(
        f"""SELECT found.*, {OWNER} FROM unnest(%(ids)s::bigint[], %(ats)s::timestamptz[], %(ties)s::text[])
            WITH ORDINALITY AS place (id, at, tie, rank)
        JOIN jobs USING (id), LATERAL (
            SELECT * FROM {listing.table}
            WHERE job_id = place.id AND {listing.time} = place.at AND {listing.tiebreaker} = place.tie OFFSET 0
        ) AS found ORDER BY place.rank""",
        **{f"{column}s": [match[column] for match in matches] for column in ("id", "at", "tie")},
    )


def _sort_key(row: Row) -> tuple[datetime, str]:
    return row["at"], row["tie"]
