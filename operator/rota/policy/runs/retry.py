"""Decides whether a failed shard is retried, and when."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from rota.model.attempt import MAX_ATTEMPTS, Attempt
from rota.model.phases import Phase
from rota.model.reasons import DISRUPTIONS, Reason
from rota.resources.durations import LONGEST
from rota.resources.job import Retry

MAX_REPLACEMENTS = 5
"""How many of a shard's pods may be evicted before they start, without spending a retry."""

_OWN_EXITS = (
    Reason.ERROR,
    Reason.OOM_KILLED,
    Reason.ERRORS_REPORTED,
    Reason.INVALID_REPORT,
    Reason.INVALID_OUTPUTS,
)
_FREE_FAILURES = (Reason.NODE_REFUSED, Reason.HELD_POD_FAILED)
# A node refuses a pod at once, so with a backoff of zero Rota would create pods as fast as it can.
_SHORTEST_WAIT_AFTER_REFUSAL = timedelta(seconds=1)


def retry_time(
    attempts: Sequence[Attempt], retry: Retry, start_timeout: timedelta = LONGEST
) -> datetime | None:
    """Return when a shard may try again, or None if it may not. `attempts` must be oldest first."""
    last = attempts[-1]
    if last.finish_time is None or last.phase is not Phase.FAILED or last.number >= MAX_ATTEMPTS:
        return None
    if last.reason is Reason.HELD_POD_FAILED or (last.next_memory and retry.max_memory):
        return last.finish_time
    if since := refused_since(attempts):
        first, longest = (
            max(wait, _SHORTEST_WAIT_AFTER_REFUSAL) for wait in (retry.backoff, retry.max_backoff)
        )
        wait = exponential_backoff(first, len(_latest_refusals(attempts)) - 1, longest)
        return min(last.finish_time + wait, since + start_timeout)
    if last.reason is Reason.POD_REJECTED and not last.refusal_is_temporary:
        return None
    if last.reason in _OWN_EXITS and last.exit_code in retry.except_exit_codes:
        return None
    unstarted = sum(attempt.evicted_before_start and attempt.reason is Reason.EVICTED for attempt in attempts)
    if last.evicted_before_start and last.reason is Reason.EVICTED and unstarted <= MAX_REPLACEMENTS:
        return last.finish_time + exponential_backoff(_SHORTEST_WAIT_AFTER_REFUSAL, unstarted - 1, LONGEST)
    replaced = min(unstarted, MAX_REPLACEMENTS)
    free = sum(attempt.reason in _FREE_FAILURES or bool(attempt.next_memory) for attempt in attempts[:-1])
    counted = last.number - replaced - free
    disrupted = sum(attempt.reason in DISRUPTIONS for attempt in attempts) - replaced
    excused = min(retry.disruption_limit, disrupted)
    if counted - excused > retry.limit:
        return None
    return last.finish_time + exponential_backoff(retry.backoff, counted - 1, retry.max_backoff)


def refused_since(attempts: Sequence[Attempt]) -> datetime | None:
    """If a node refused the shard's last pod, return the time from which `startTimeout` counts for the next."""
    if not (refusals := _latest_refusals(attempts)):
        return None
    newest = refusals[0]
    oldest = refusals[-1]
    return newest.waiting_since if len(refusals) > 1 and newest.waiting_since else oldest.finish_time


def _latest_refusals(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the latest attempts that nodes have refused in a row, newest first."""
    return list(takewhile(lambda attempt: attempt.reason is Reason.NODE_REFUSED, reversed(attempts)))


def exponential_backoff(first: timedelta, times: int, longest: timedelta) -> timedelta:
    """Return an exponential backoff: `first`, doubled that many times, but at most `longest`."""
    return timedelta(seconds=min(first.total_seconds() * 2 ** min(times, 64), longest.total_seconds()))
