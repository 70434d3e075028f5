"""Converts a batch Job's backoff limits and pod failure policy into `retry`."""

from rota.importers import limits
from rota.importers.conversion import Json, Warn, without_defaults
from rota.importers.cronjob_schema import BatchJobSpec, FailureRule, OnExitCodes

_DEFAULT_BACKOFF_LIMIT = 6
_FAILING_CODES = frozenset(range(1, 256))


def retry_spec(batch: BatchJobSpec, containers: int, warn: Warn) -> Json:
    fatal: set[int] = set()
    undecided = set(_FAILING_CODES)
    ignores_disruptions = False
    for position, rule in enumerate(batch.pod_failure_policy.rules_):
        name = f"podFailurePolicy.rules[{position}]"
        if rule.on_exit_codes:
            # The first rule that matches a code decides.
            matched = undecided & _codes(rule.on_exit_codes)
            undecided -= matched
            if rule.action in ("FailJob", "FailIndex"):
                fatal |= matched
            _warn_of_differences(rule, name, batch, containers, warn)
        elif rule.action == "Ignore" and _is_on_disruption(rule):
            ignores_disruptions = True
        elif rule.action != "Count":
            warn(f"{name} is not kept: such a failure is retried like any other")
    return without_defaults(
        limit=_limit(batch, warn),
        disruptionLimit=limits.MAX_COUNT if ignores_disruptions else None,
        exceptExitCodes=sorted(fatal),
    )


def _limit(batch: BatchJobSpec, warn: Warn) -> int:
    if batch.backoff_limit_per_index is not None:
        # The API server fills in the largest 32-bit integer to mean "no limit".
        if batch.backoff_limit is not None and batch.backoff_limit < 2**31 - 1:
            warn("backoffLimit is not kept beside backoffLimitPerIndex: shards share no budget of retries")
        return limits.count(batch.backoff_limit_per_index, "backoffLimitPerIndex", warn)
    if batch.pods > 1:
        warn("backoffLimit now counts for each shard alone, and a shard that fails stops no other")
    limit = _DEFAULT_BACKOFF_LIMIT if batch.backoff_limit is None else batch.backoff_limit
    return limits.count(limit, "backoffLimit", warn)


def _codes(match: OnExitCodes) -> frozenset[int]:
    values = frozenset(match.values)
    return values if match.operator == "In" else _FAILING_CODES - values


def _is_on_disruption(rule: FailureRule) -> bool:
    return {(condition.type, condition.status) for condition in rule.on_pod_conditions} == {
        ("DisruptionTarget", "True")
    }


def _warn_of_differences(
    rule: FailureRule, name: str, batch: BatchJobSpec, containers: int, warn: Warn
) -> None:
    if rule.action == "Ignore":
        warn(f"{name} is not kept: these exit codes count against retry.limit")
    if rule.action == "FailJob" and batch.pods > 1:
        warn(f"{name} now ends only the shard that failed")
    has_others = containers > 1 or batch.template["spec"].get("initContainers")
    if rule.on_exit_codes and rule.on_exit_codes.container_name and has_others:
        warn(f"{name} now applies to every container")
