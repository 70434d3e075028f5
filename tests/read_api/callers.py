"""Creates service accounts with chosen rights, their kubeconfigs, and a Service for a test's operator."""

import json
import urllib.error
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

from sandbox.client import RefusedError, path_of
from tests.support.objects import container, core
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io/v1"
LABELS = {"app.kubernetes.io/name": "rota", "app.kubernetes.io/component": "operator"}


def rule(verbs, resources, group="rota.dev", **more):
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(), **more}


HISTORY = rule("list", "jobruns")
CYCLES = rule("list", "jobflowruns")
LOGS = rule("get", "jobruns/log")
EVERYTHING = rule("*", "*")


def account(space, name, *rules, everywhere=()):
    """Create a service account, and return its token.

    `rules` apply in the test's namespace, and `everywhere` in all namespaces.
    """
    space.apply(core("ServiceAccount", name))
    grant(space, name, rules, space.name)
    grant(space, name, everywhere, None)
    return token_of(space, name)


def token_of(space, name, **spec):
    return space.client.request("POST", space.path("serviceaccounts", f"{name}/token"), {"spec": spec})[
        "status"
    ]["token"]


def grant(space, name, rules, namespace):
    if not rules:
        return
    kind, role = "Role" if namespace else "ClusterRole", f"{space.name}-{name}"
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": space.name}]
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role}
    space.client.apply(core(kind, role, apiVersion=RBAC, rules=list(rules)), namespace)
    space.client.apply(
        core(f"{kind}Binding", role, apiVersion=RBAC, subjects=subjects, roleRef=reference), namespace
    )
    resource, _, subresource = rules[0]["resources"][0].partition("/")
    asked = {"verb": rules[0]["verbs"][0], "group": rules[0]["apiGroups"][0], "resource": resource}
    asked |= {
        "subresource": subresource,
        "namespace": namespace,
        "name": rules[0].get("resourceNames", [""])[0],
    }
    review = {"spec": {"user": f"system:serviceaccount:{space.name}:{name}", "resourceAttributes": asked}}
    path = path_of("subjectaccessreviews", None, "", "authorization.k8s.io/v1")
    eventually(lambda: space.client.request("POST", path, review)["status"]["allowed"])


def kubeconfig(space, path, user=None, namespace=None):
    """Write a kubeconfig. Without `user`, it has the admin's certificate and no token."""
    config = json.loads(space.box.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace or space.name
    if user is not None:
        config["users"][0]["user"] = user
    path.write_text(json.dumps(config))
    return str(path)


def ask(url, token, *, headers=None, **query):
    """Call the read API, and return the HTTP status and the JSON body."""
    headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
    request = urllib.request.Request(f"{url}?{urlencode(query)}", headers=headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=60
        ) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as refusal:
        return refusal.code, json.load(refusal)


@contextmanager
def service(space, namespace, name, url):
    """Create a Service with the chart's labels.

    The API server's proxy forwards only to a pod's address, so an unscheduled pod stands in for the server.
    """
    address, apply = urlsplit(url), space.client.apply
    apply(core("Namespace", namespace))
    apply(core("ServiceAccount", "default"), namespace)
    pod = core("Pod", name, spec={"schedulerName": "the-test", "containers": [container("true")]})
    apply(pod, namespace)
    status = {
        "phase": "Running",
        "podIP": address.hostname,
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    space.client.request(
        "PATCH",
        path_of("pods", namespace, f"{name}/status"),
        {"status": status},
        "application/merge-patch+json",
    )
    target = {"ip": address.hostname, "targetRef": {"kind": "Pod", "namespace": namespace, "name": name}}
    subsets = [{"addresses": [target], "ports": [{"name": "https", "port": address.port}]}]
    space.client.request("POST", path_of("endpoints", namespace), core("Endpoints", name, subsets=subsets))
    body = core("Service", name, spec={"ports": [{"name": "https", "port": 8443}]})
    body["metadata"]["labels"] = LABELS
    apply(body, namespace)

    def answers():
        try:
            return space.client.send(
                "GET", path_of("services", namespace, f"https:{name}:https/proxy/healthz")
            )
        except RefusedError:
            return None

    try:
        eventually(answers)
        yield
    finally:
        space.client.send("DELETE", path_of("services", namespace, name))
