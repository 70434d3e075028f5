"""Provides an HTTP server that records what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support.waiting import eventually

SECRET = "whsec_" + "A" * 43 + "="


class Inbox:
    """Answers each path with its status in `statuses`, or with 200. If the status is None, it never answers."""

    def __init__(self, host="127.0.0.1"):
        self.requests, self.statuses = [], {}
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer((host, 0), _Handler)
        self._server.inbox = self
        self.address = f"{host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def webhook(self, path, **fields):
        webhook = {"url": f"http://{self.address}{path}", "secret": SECRET}
        return {"webhook": webhook, "namespaces": ["*"], "details": True} | fields

    def chat(self, path, **fields):
        return {"apprise": {"urls": [f"json://{self.address}{path}"]}, "namespaces": ["*"]} | fields

    def posted(self, path, status=200):
        return [request for request in self.requests if (request.path, request.status) == (path, status)]

    def events(self, path, status=200):
        return [json.loads(request.body) for request in self.posted(path, status)]

    def wait(self, path, count=1, status=200):
        eventually(lambda: len(self.posted(path, status)) >= count, describe=self._summary)
        return self.events(path, status)

    def take(self, path, headers, body):
        status = self.statuses.get(path, 200)
        self.requests.append(SimpleNamespace(path=path, headers=headers, body=body, status=status))
        if status is None:
            self._closed.wait()
        return status

    def _summary(self):
        return [(request.path, request.status) for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if status := self.server.inbox.take(self.path, self.headers, body):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass
