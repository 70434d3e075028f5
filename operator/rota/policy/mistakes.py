"""Judges the mistakes in an installation that would otherwise go unnoticed."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from rota.model.installation import Mistake, MistakeKind
from rota.model.pod import Pod

OLD_CRDS = Mistake(
    MistakeKind.OLD_CRDS,
    "the CRDs are older than the operator, which starts and writes nothing because they would erase fields",
    "run helm upgrade, or kubectl apply --server-side --force-conflicts -f crds/, and edit no object until then",
    stops_work=True,
)
TRANSACTION_POOLING = Mistake(
    MistakeKind.TRANSACTION_POOLING,
    "a pooler such as PgBouncer shares the database's sessions between clients, so Rota does not start",
    "connect directly, or use pool_mode = session",
    stops_work=True,
)

_TOLERATED_SKEW = timedelta(seconds=5)
_RENEWAL_OVERDUE = timedelta(days=7)
_EVIDENCE_LASTS = timedelta(hours=1)


def clock_mistake(ahead_of_api_server: timedelta, ahead_of_node: timedelta) -> Mistake | None:
    """Judge the database's clock, which decides when ticks are due.

    Late ticks do less harm than none. So work stops only if ticks would run early, and the operator's own clock
    confirms that it is not the API server's that is wrong.
    """
    if abs(ahead_of_api_server) <= _TOLERATED_SKEW:
        return None
    is_ahead = ahead_of_api_server > timedelta()
    stops_work = is_ahead and ahead_of_node > _TOLERATED_SKEW
    cause = (
        f"the database's clock is {abs(ahead_of_api_server).total_seconds():.0f} s"
        f" {'ahead of' if is_ahead else 'behind'} the API server's"
    )
    if stops_work:
        cause += ", so Rota starts nothing rather than start it early"
    return Mistake(MistakeKind.CLOCK_SKEW, cause, "synchronize both machines' clocks with NTP", stops_work)


def certificate_mistake(expire_time: datetime, now: datetime) -> Mistake | None:
    if expire_time - now > _RENEWAL_OVERDUE:
        return None
    return Mistake(
        MistakeKind.CERTIFICATE_EXPIRING,
        f"the operator's certificate ends at {expire_time:%Y-%m-%d %H:%M} UTC, and has not been renewed",
        "read the log of the CronJob rota-certificates, or the status of the Certificate rota-tls",
    )


def pod_of_another_installation(
    pods: Iterable[Pod], own: str, started: datetime, now: datetime
) -> Pod | None:
    """Pods from before this replica started prove nothing, because their namespace may have been moved."""
    since = max(started, now - _EVIDENCE_LASTS)
    return next(
        (pod for pod in pods if pod.installation not in (None, own) and pod.create_time > since), None
    )


def shared_namespace_mistake(pod: Pod) -> Mistake:
    """This stops no work, because a tenant can forge the evidence."""
    return Mistake(
        MistakeKind.SHARED_NAMESPACE,
        f"the installation in {pod.installation} has created a pod in a namespace that this one serves too",
        "the operator's log names that namespace; take it out of watchNamespaces in one of the two",
    )
