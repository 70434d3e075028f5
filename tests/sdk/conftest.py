"""Gives a real subprocess the environment of a pod: its variables, its files and an operator on loopback."""

import json
import os
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

SDK = Path(__file__).parents[2] / "sdk"
PRELUDE = "import asyncio, os, signal, sys, threading, time\nimport rota_sdk as rota\n"


class ReportHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        report = json.loads(body)
        self.server.tokens.append(self.headers["Authorization"])
        too_large = len(body) > 256 * 1024 or len(report.get("messages", [])) > 100
        status = 413 if too_large else self.server.answer(report)
        if status == 204:
            self.server.accepted.append(report)
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "1")
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Operator(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), ReportHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/v1/report"
        self.answer = lambda report: 204
        self.headers = {}
        self.accepted = []
        self.tokens = []

    @property
    def fields(self):
        return {key: value for report in self.accepted for key, value in report.items() if key != "messages"}

    @property
    def messages(self):
        return [message for report in self.accepted for message in report.get("messages", [])]

    @property
    def texts(self):
        return [message["text"] for message in self.messages]


class Pod:
    def __init__(self, directory, report_url):
        self.directory = directory
        self.processes = []
        self.termination_log = directory / "termination-log"
        self.variables = {
            "PYTHONPATH": str(SDK),
            "ROTA_REPORT_URL": report_url,
            "ROTA_SDK_DIRECTORY": str(directory),
            "ROTA_SDK_TERMINATION_LOG": str(self.termination_log),
            # This is longer than any wait in these tests, so that no test passes by accident through the forced
            # exit.
            "ROTA_SDK_EXIT_TIMEOUT": "120",
        }
        self.project("token", "first")
        self.project("stop", "")

    def project(self, name, text):
        """Replace a file as the kubelet does, by swapping a symlink."""
        target = self.directory / f"{name}-{time.monotonic_ns()}"
        target.write_text(text)
        link = self.directory / "next"
        link.symlink_to(target)
        link.replace(self.directory / name)

    def start(self, code, **variables):
        process = subprocess.Popen(
            [sys.executable, "-S", "-c", PRELUDE + textwrap.dedent(code)],
            env={"PATH": os.defpath} | self.variables | variables,
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.processes.append(process)
        return process

    def finish(self, process, *, exit_code=0):
        stdout, stderr = process.communicate(timeout=60)
        assert process.returncode == exit_code, stderr
        return subprocess.CompletedProcess(process.args, exit_code, stdout, stderr)

    def run(self, code, *, exit_code=0, **variables):
        return self.finish(self.start(code, **variables), exit_code=exit_code)

    def stop(self, process, way):
        if way == "file":
            self.project("stop", "Graceful")
        else:
            process.terminate()

    @property
    def termination_message(self):
        assert self.termination_log.stat().st_size <= 4096
        return json.loads(self.termination_log.read_bytes())


@pytest.fixture
def reports():
    with Operator() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def pod(tmp_path, reports):
    pod = Pod(tmp_path, reports.url)
    yield pod
    for process in pod.processes:
        with process:
            process.kill()
