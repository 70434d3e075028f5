"""Checks the limits of pools and of groups at every revision at which a pod appeared."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from chaos.checker.findings import Finding, Rule
from chaos.checker.reading import ended_before, grouped
from chaos.evidence import Evidence, Pod


def check_pools(namespaces: Sequence[Evidence]) -> Iterator[Finding]:
    """Check each pool against the pods of all namespaces, and each namespace against its own limit in the pool."""
    for path, limits in (item for evidence in namespaces for item in evidence.pools.items()):
        slots: dict[str, int] = {}
        for evidence in namespaces:
            own = {
                pod.uid: claims[path]
                for pod in evidence.pods
                if path in (claims := evidence.claims.get(pod.job, {}))
            }
            slots |= own
            if (
                limit := limits.by_namespace.get(evidence.namespace, limits.by_namespace.get("*"))
            ) is not None:
                pods = (pod for pod in evidence.pods if pod.uid in own)
                yield from _over(
                    Rule.POOL_SHARE, f"{evidence.namespace} in {path}", pods, own.__getitem__, limit
                )
        pods = (pod for evidence in namespaces for pod in evidence.pods if pod.uid in slots)
        yield from _over(Rule.POOL_LIMIT, path, pods, slots.__getitem__, limits.total)


def check_group_limits(evidence: Evidence) -> Iterator[Finding]:
    limited = (pod for pod in evidence.pods if pod.job in evidence.limits_per_group)
    for (job, group), pods in grouped(limited, lambda pod: (pod.job, evidence.groups.get(pod.run))).items():
        yield from _over(
            Rule.GROUP_LIMIT, f"{group} of {job}", pods, lambda _: 1, evidence.limits_per_group[job]
        )


def _over(
    rule: Rule, what: str, pods: Iterable[Pod], slots_of: Callable[[str], int], limit: int
) -> Iterator[Finding]:
    working: list[Pod] = []
    for pod in sorted(pods, key=lambda pod: pod.opened):
        working = [*(other for other in working if not ended_before(other, pod)), pod]
        if sum(slots_of(other.uid) for other in working) > limit:
            yield Finding(rule, f"{what} at version {pod.opened}: {[other.name for other in working]}")
