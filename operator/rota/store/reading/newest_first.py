"""Pages through the runs or skips of many Jobs at once, using an index that is ordered only within each Job.

A page reads a bounded number of rows. It picks the Jobs that have the newest rows, and reads only the newest
few of each. The *frontier* is the newest point at which that reading was cut off: nothing newer than it can
have been missed, so the page ends there at the latest. A filter that matches few rows therefore gives a short
page and a cursor, and never scans the table.

The previous page is found in the same way, with old and new exchanged.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from pydantic import AwareDatetime, TypeAdapter

from rota.resources.values import EPOCH, LAST_INSTANT, Line, time_after
from rota.store.reading.page_size import PAGE_BYTES, bytes_before
from rota.store.reading.scope import OWNER, JobScope, read_two_way_cursor, write_backward_cursor, write_cursor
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
    """An expression of type text that is unique together with `time`."""
    row_at_place: str
    """A condition by which an index finds the row whose time is `place.at` and whose tiebreaker is `place.tie`."""
    index_filter: str = "true"
    """A condition that an index can answer."""
    row_filter: str = "true"
    """A condition that has to be checked on each row."""
    size: str
    """The bytes of a row's values whose size can vary much."""
    parameters: Mapping[str, object]
    columns: str = "*"
    since: datetime | None = None
    until: datetime | None = None
    backward: bool = False
    """Whether the rows are read from the cursor towards the newest."""

    @property
    def order(self) -> str:
        return "at, tie" if self.backward else "at DESC, tie DESC"

    def in_order(self, rows: Iterable[Row]) -> list[Row]:
        return sorted(rows, key=_sort_key, reverse=not self.backward)

    def nearest(self, job_id: str, columns: str, limit: str) -> str:
        """Return a subquery for one Job's nearest rows beyond the cursor."""
        place = f"({self.time}, {self.tiebreaker}) {'>=' if self.backward else '<'} (%(at)s, %(tie)s)"
        return f"""SELECT {self.time} AS at, {self.tiebreaker} AS tie {columns} FROM {self.table}
            WHERE job_id = {job_id} AND {self.index_filter}
                AND {self.time} >= %(since)s AND {self.time} < %(end)s AND {place}
            ORDER BY {self.order} LIMIT {limit}"""


async def page(
    session: Session, listing: Listing, scope: JobScope, *, limit: int, after: str | None
) -> tuple[list[Row], dict[str, Any]]:
    """Return one page of rows, each with its Job's `owner_*` columns, and the cursors `next` and `previous`."""
    beginning = (time_after(listing.until or LAST_INSTANT, timedelta(microseconds=1)), "")
    place, backward = read_two_way_cursor(after, _CURSOR) if after else (beginning, False)
    parameters = {
        **listing.parameters,
        **scope.parameters,
        "since": listing.since or EPOCH,
        "end": beginning[0],
        "at": place[0],
        "tie": place[1],
    }
    rows, end = await _read(session, replace(listing, backward=backward), scope, parameters, limit)
    if not backward:
        return rows, {
            "next": write_cursor(end) if end else None,
            "previous": after and write_backward_cursor(place),
        }
    # A backward cursor includes its own place, so the suffix moves it just past the last row that was read.
    previous = write_backward_cursor((end[0], f"{end[1]}!")) if end else None
    return rows[::-1], {"next": write_cursor(place), "previous": previous}


async def _read(
    session: Session, listing: Listing, scope: JobScope, parameters: dict[str, object], limit: int
) -> tuple[list[Row], tuple[datetime, str] | None]:
    """Return the rows beyond the cursor, nearest first, and the place up to which they reach if there are more."""
    heads = await session.rows(
        f"""SELECT jobs.id, at, tie FROM jobs, LATERAL ({listing.nearest("jobs.id", "", "1")}) AS head
        WHERE {scope.condition} ORDER BY {listing.order} LIMIT %(most)s""",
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
    rows = await _rows_at(session, listing, matches[:limit]) if matches else []
    end = matches[rows[-1]["rank"] - 1] if rows and len(matches) > rows[-1]["rank"] else frontier
    return rows, _sort_key(end) if end else None


async def _find_matches(
    session: Session, listing: Listing, parameters: Mapping[str, object], unread_jobs: list[Row]
) -> tuple[list[Row], Row | None]:
    """Return the sort keys of the matching rows that are not beyond the frontier, and the frontier."""
    found = await session.rows(
        f"""WITH seen AS (
            SELECT id, own.* FROM unnest(%(ids)s::bigint[]) AS id, LATERAL (
                SELECT *, row_number() OVER (ORDER BY {listing.order}) = %(depth)s AS cut
                FROM ({listing.nearest("id", f", {listing.row_filter} AS wanted", "%(depth)s")}) AS newest
            ) AS own
        )
        (SELECT id, at, tie, false AS cut FROM seen WHERE wanted ORDER BY {listing.order} LIMIT %(limit)s)
        UNION ALL
        (SELECT id, at, tie, true FROM seen WHERE cut ORDER BY {listing.order} LIMIT 1)""",
        **parameters,
    )
    frontier = next(iter(listing.in_order([*unread_jobs, *(row for row in found if row["cut"])])), None)
    matches = listing.in_order(row for row in found if not row["cut"])
    if frontier:
        matches = [row for row in matches if listing.in_order([row, frontier])[0] is row]
    return matches, frontier


async def _rows_at(session: Session, listing: Listing, matches: list[Row]) -> list[Row]:
    return await session.rows(
        f"""SELECT * FROM (
            SELECT found.*, {OWNER}, rank, {bytes_before("size", "rank")}
            FROM unnest(%(ids)s::bigint[], %(ats)s::timestamptz[], %(ties)s::text[])
                WITH ORDINALITY AS place (id, at, tie, rank)
            JOIN jobs USING (id), LATERAL (
                SELECT {listing.columns}, {listing.size} AS size FROM {listing.table}
                WHERE job_id = place.id AND {listing.row_at_place} OFFSET 0
            ) AS found
        ) AS sized WHERE bytes_before < {PAGE_BYTES} ORDER BY rank""",
        **listing.parameters,
        **{f"{column}s": [match[column] for match in matches] for column in ("id", "at", "tie")},
    )


def _sort_key(row: Row) -> tuple[datetime, str]:
    return row["at"], row["tie"]
