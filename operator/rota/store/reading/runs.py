"""Reads one run by its name, with its attempts and their messages."""

from rota.model.phases import Phase
from rota.model.records import AttemptRecord, MessageRecord, RunDetail
from rota.store import large_values
from rota.store.reading import pools, queue
from rota.store.reading.history import run_fields
from rota.store.reading.scope import OWNER, JobScope
from rota.store.session import Row, Session

_MOST_ATTEMPTS = 2000


async def named(session: Session, scope: JobScope, name: str) -> Row | None:
    """Return the latest run of this name. A name can be used again once its object has been deleted."""
    rows = await session.rows(
        f"""SELECT runs.*, {OWNER} FROM runs JOIN jobs ON jobs.id = job_id
        WHERE runs.namespace = %(namespace)s AND runs.name = %(name)s AND {scope.condition}
        ORDER BY listed DESC, create_time DESC, position DESC LIMIT 1""",
        **scope.parameters,
        name=name,
    )
    return next(iter(rows), None)


async def detail(session: Session, run: Row) -> RunDetail:
    rows = await session.rows(
        """SELECT pod_name, shard, number, pod_uid, in_cluster, node, phase, reason, message, exit_code, create_time,
            start_time, finish_time, stage, log = 'Done' AS log_stored,
            report -> 'progress' AS progress, coalesce(report -> 'errors', '{}') AS errors
        FROM attempts WHERE run_key = %(key)s ORDER BY number DESC, shard DESC LIMIT %(most)s""",
        key=run["key"],
        most=_MOST_ATTEMPTS,
    )
    attempts = [AttemptRecord(**row | {"phase": _phase(row)}) for row in reversed(rows)]
    fields = run_fields(run) | await queue.place_of(session, run)
    if run["cycle_key"]:
        fields["outputs"] |= await large_values.of_pod(session, run["pod_name"])
    return RunDetail(**fields, **await pools.place_of(session, run, fields.get("ahead")), attempts=attempts)


def _phase(attempt: Row) -> Phase:
    if attempt["phase"]:
        return Phase(attempt["phase"])
    return Phase.STOPPING if attempt["stage"] else Phase.RUNNING if attempt["start_time"] else Phase.STARTING


async def pod_of(session: Session, run: Row, *, attempt: int | None, shard: int | None) -> str | None:
    """Return the pod name of an attempt.

    The default is the latest attempt of the shard that the run shows.
    """
    name: str | None = await session.value(
        """SELECT pod_name FROM attempts
        WHERE run_key = %(key)s AND coalesce(number = %(attempt)s, true) AND coalesce(shard = %(shard)s, true)
        ORDER BY pod_name IS DISTINCT FROM %(run_pod)s, number DESC, shard LIMIT 1""",
        key=run["key"],
        run_pod=run["pod_name"],
        attempt=attempt,
        shard=shard,
    )
    return name


async def messages(session: Session, pod_name: str) -> list[MessageRecord]:
    statement = "SELECT time, text FROM attempt_messages WHERE pod_name = %(pod_name)s ORDER BY time, id"
    return [MessageRecord(**row) for row in await session.rows(statement, pod_name=pod_name)]
