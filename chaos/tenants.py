"""Defines noisy tenants, which overload Rota or have their pods refused.

Each function returns once its runs exist.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from chaos.namespace import Namespace, resource, wait_until
from chaos.workload import simulated_job
from sandbox.client import Client, RefusedError

_ADMISSION = "admissionregistration.k8s.io/v1"
_TIMEOUT_SECONDS = 90
_ANY_NUMBER = {"policy": "Allow"}


def huge_template(tenant: Namespace, runs: int) -> None:
    job = simulated_job("work", concurrency=_ANY_NUMBER)
    variables = [{"name": f"V{number}", "value": "x" * 100} for number in range(1800)]
    job["spec"]["template"]["spec"]["containers"][0]["env"] += variables
    tenant.apply(job)
    create_runs(tenant, "work", runs // 10)


def flood(tenant: Namespace, runs: int) -> None:
    tenant.apply(simulated_job("work", concurrency=_ANY_NUMBER))
    create_runs(tenant, "work", runs)


def full_quota(tenant: Namespace, runs: int) -> None:
    tenant.apply(resource("ResourceQuota", "none", "v1", spec={"hard": {"pods": "0"}}))
    _await_refusal(tenant, "exceeded quota")
    flood(tenant, runs)


def failing_policy(tenant: Namespace, runs: int) -> None:
    deny_pods_by_policy(tenant.client, tenant.name)
    _await_refusal(tenant, "ValidatingAdmissionPolicy")
    flood(tenant, runs)


def deny_pods_by_policy(client: Client, namespace: str) -> None:
    """Install an admission policy whose expression cannot be evaluated, so that it refuses every pod."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": "object.metadata.labels['owner'] != ''"}],
    }
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    client.apply(resource("ValidatingAdmissionPolicy", namespace, _ADMISSION, spec=policy))
    client.apply(resource("ValidatingAdmissionPolicyBinding", namespace, _ADMISSION, spec=binding))


NOISY_TENANTS: tuple[Callable[[Namespace, int], None], ...] = (
    huge_template,
    flood,
    full_quota,
    failing_policy,
)


def create_runs(tenant: Namespace, job: str, runs: int) -> None:
    bodies = (resource("JobRun", f"{job}-{number}", spec={"jobName": job}) for number in range(runs))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tenant.apply, bodies))


def _await_refusal(tenant: Namespace, words: str) -> None:
    trial = resource("Pod", "trial", "v1", spec={"containers": [{"name": "main", "image": "busybox"}]})

    def is_refused() -> bool:
        try:
            tenant.client.request("POST", f"{tenant.path('pods')}?dryRun=All", trial)
        except RefusedError as error:
            return words in str(error)
        return False

    if not wait_until(is_refused, _TIMEOUT_SECONDS, pause=0.2):
        raise TimeoutError(f"pods were never refused with: {words}")
