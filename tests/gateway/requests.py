"""Builds JobTriggers, and posts events to them."""

import hashlib
import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

from tests.support.objects import resource
from tests.support.waiting import eventually

TOKEN = "the-token"
BEARER = {"tokenSha256": hashlib.sha256(TOKEN.encode()).hexdigest()}


def trigger(name, job_name=None, **spec):
    source = {} if "after" in spec else {"http": BEARER}
    return resource("JobTrigger", name, ({"jobName": job_name} if job_name else {}) | source | spec)


def send(url, method, path, body=None, headers=None):
    """Return the response, with its body as `text`."""
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
    return response


class Hooks:
    def __init__(self, space, gateway):
        self.space, self.gateway = space, gateway

    def apply(self, *bodies):
        """Apply the objects, and wait until the gateway knows the last, which must be a trigger."""
        name = self.space.apply(*bodies)["metadata"]["name"]

        def is_known():
            self.post(name, {}, token="probe")
            return "counts" in self.space.status("jobtriggers", name)

        eventually(is_known)

    def post(self, path, body, *, token=TOKEN, headers=None):
        """Return the status and the parsed answer. The whole response is kept as `last`."""
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        given = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        self.last = send(self.gateway.url, "POST", f"/hooks/{self.space.name}/{path}", content, given)
        return self.last.status, json.loads(self.last.text or "null")
