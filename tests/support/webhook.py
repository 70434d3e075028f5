"""Runs a real mutating admission webhook for the pods of one namespace."""

import json
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sandbox.client import path_of
from tests.support.objects import container, core
from tests.support.waiting import eventually

_API = "admissionregistration.k8s.io/v1"


def _serve(space, answer_for):
    """Start the webhook's server. `answer_for` turns an admission request into the fields of the response."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            review["response"] = {"uid": request["uid"], **answer_for(request)}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer := json.dumps(review).encode())))
            self.end_headers()
            self.wfile.write(answer)

    certificates, tls = space.box.kubeconfig.parent, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates / "server.crt", certificates / "server.key")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@contextmanager
def injecting(space, sidecar, on_create=lambda pod: None):
    """Add a sidecar to every pod. Each create that is not a dry run waits until `on_create` returns."""
    patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": sidecar}])

    def inject(request):
        if not request["dryRun"]:
            on_create(request["object"])
        return {"allowed": True, "patchType": "JSONPatch", "patch": b64encode(patch.encode()).decode()}

    with _installed(space, inject):
        yield


@contextmanager
def denying(space, status_for):
    """Deny each create for which `status_for(pod)` returns an HTTP status. Dry runs are allowed."""

    def judge(request):
        status = None if request["dryRun"] else status_for(request["object"])
        return {"allowed": not status, "status": {"code": status or 200, "message": "a change freeze"}}

    with _installed(space, judge):
        yield


@contextmanager
def _installed(space, answer_for):
    called = threading.Event()
    server = _serve(space, lambda request: called.set() or answer_for(request))
    authority = b64encode((space.box.kubeconfig.parent / "ca.crt").read_bytes()).decode()
    hook = {
        "name": "inject.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/", "caBundle": authority},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
    }
    space.client.apply(core("MutatingWebhookConfiguration", space.name, apiVersion=_API, webhooks=[hook]))
    trial = core("Pod", "trial", spec={"containers": [container("true")]})
    try:
        eventually(
            lambda: space.client.send("POST", f"{space.path('pods')}?dryRun=All", trial) and called.is_set()
        )
        yield
    finally:
        space.client.send("DELETE", path_of("mutatingwebhookconfigurations", None, space.name, _API))
        server.shutdown()
        server.server_close()
