"""Explains the state of pools, for `rota why`."""

from rota.client.objects import not_ready_condition
from rota.client.why.explanation import Inquiry, counted
from rota.kube.api import Json
from rota.model.job_records import PoolRecord


async def explain_pools_of(inquiry: Inquiry, job: str) -> None:
    """Say how full the Job's pools are, and suggest where to look next."""
    page = await inquiry.ask(inquiry.client.pools(job=job, namespace=inquiry.namespace))
    if page and page.items:
        inquiry.quote("Its pools:", map(_describe, page.items))
    inquiry.suggest(f"rota queue {job}")


def explain_pool(inquiry: Inquiry, body: Json) -> None:
    name, status = body["metadata"]["name"], body.get("status", {})
    if condition := not_ready_condition(body):
        inquiry.say(f"The pool {name} is not ready ({condition['reason']})", condition.get("message"))
    if "limit" in status:
        inquiry.say(
            f"The pool {name} has {status['inUse']:,} of {counted(status['limit'], 'slot')} in use,"
            f" and {counted(status['waiting'], 'run')} waiting"
        )
        inquiry.suggest("rota queue")
    elif not status:
        inquiry.say(f"The pool {name} has not been seen by Rota yet")


def _describe(pool: PoolRecord) -> str:
    parts = [f"{pool.in_use:,} of {counted(pool.limit, 'slot')} in use"]
    if pool.own_limit is not None:
        parts.append(f"this namespace has {pool.own_in_use:,} of its {pool.own_limit:,}")
    elif pool.own_in_use != pool.in_use:
        parts.append(f"this namespace has {pool.own_in_use:,}")
    if pool.rate_starts:
        parts.append(f"{counted(pool.rate_starts, 'start')} allowed in {pool.rate_per}")
    parts += [f"{counted(pool.waiting, 'run')} waiting", f"each pod takes {pool.slots}"]
    return f"{pool.namespace}/{pool.name}{' (automatic)' if pool.automatic else ''}: {'; '.join(parts)}"
