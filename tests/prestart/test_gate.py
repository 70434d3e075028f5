"""Tests the gate program by itself, with a directory and an HTTP server in place of the kubelet and Rota."""

import os
import queue
import signal
import subprocess
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rota.policy.prestart.marks import GATE_CLOSED_MESSAGE, GATE_VERSION, release_text
from sandbox.images import gate_program

RELEASE = release_text({"ROTA_LAST_SUCCESS_TIME": "new"}, datetime(2027, 1, 1, tzinfo=UTC))
SHOW_PROCESS = ["sh", "-c", "ls /proc/$$/fd; exec grep -E '^(Sig(Blk|Ign)|Threads)' /proc/self/status"]


class Rota(HTTPServer):
    """Answers each request with the next of `answers`, and records it in `requests`."""

    def __init__(self):
        self.requests, self.answers = queue.Queue(), queue.Queue()
        super().__init__(("127.0.0.1", 0), _Handler)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.put((self.path, self.request_version, self.headers["Authorization"]))
        status, body = self.server.answers.get()
        if isinstance(body, str):
            self.wfile.write(f"HTTP/1.1 {status} Whatever\r\n\r\n{body}".encode())
            return
        # A list is sent as a proxy may send it: in chunks, and on a connection that stays open.
        self.wfile.write(f"HTTP/1.1 {status} Whatever\r\nTransfer-Encoding: chunked\r\n\r\n".encode())
        for chunk in body:
            self.wfile.write(f"{len(chunk):x}\r\n{chunk}\r\n".encode())
        self.rfile.read()


@pytest.fixture
def rota():
    server = Rota()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.answers.put((204, ""))
    server.shutdown()
    server.server_close()


@pytest.fixture
def hold(rota, tmp_path):
    (tmp_path / "token").write_text("secret")
    (tmp_path / "release").write_text("")
    (tmp_path / "message").write_text("")
    started = []

    def start(*command, due=0):
        address = ("localhost", str(rota.server_port), "/api/v1/release")
        environment = {"PATH": os.environ["PATH"], "ROTA_LAST_SUCCESS_TIME": "old"}
        arguments = [gate_program(), "wait", tmp_path, *address, str(due), tmp_path / "message", *command]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(arguments, env=environment, **options))
        assert rota.requests.get(timeout=60) == ("/api/v1/release", "HTTP/1.1", "Bearer secret")
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


def test_only_a_whole_release_starts_the_command_and_it_gets_the_new_values(hold, rota):
    gate = hold("sh", "-c", 'echo "$$ $ROTA_LAST_SUCCESS_TIME $0"', "two words")
    for answer in ((204, ""), (503, RELEASE), (200, RELEASE[:-1]), (200, "ROTA_X=1\n"), (200, "")):
        rota.answers.put(answer)
        rota.requests.get(timeout=60)
        assert gate.poll() is None
    rota.answers.put((200, RELEASE))
    assert gate.communicate()[0] == f"{gate.pid} new two words\n"


def test_the_file_releases_a_gate_that_gets_no_answer_and_the_command_starts_as_it_would_alone(
    hold, tmp_path
):
    alone = subprocess.run(SHOW_PROCESS, capture_output=True, text=True)
    gate = hold(*SHOW_PROCESS)
    (tmp_path / "release").write_text(RELEASE)
    assert (gate.communicate()[0], gate.returncode) == (alone.stdout, 0)


def test_a_release_passes_a_proxy_that_sends_chunks_and_keeps_the_connection(hold, rota, tmp_path):
    gate = hold("sh", "-c", "echo $ROTA_LAST_SUCCESS_TIME")
    rota.answers.put((200, [RELEASE[:11], RELEASE[11:]]))
    assert gate.communicate(timeout=20)[0] == "new\n"
    assert (tmp_path / "message").read_text() == ""


@pytest.mark.parametrize("name", ["TERM", "INT", "QUIT", "HUP", "USR1", "WINCH", "PWR", "RTMAX"])
def test_a_held_gate_ends_on_any_stop_signal_and_leaves_proof_that_nothing_ran(hold, tmp_path, name):
    number = signal.Signals[f"SIG{name}"]
    # A signal that this process ignores, as under nohup, would be ignored by the gate too.
    before = signal.signal(number, signal.SIG_DFL)
    gate = hold("echo", "ran")
    signal.signal(number, before)
    gate.send_signal(number)
    assert (gate.communicate(timeout=20)[0], gate.returncode) == ("", 143)
    assert (tmp_path / "message").read_text() == GATE_CLOSED_MESSAGE


def test_a_stop_request_ends_the_gate_even_if_a_release_follows(hold, rota, tmp_path):
    gate = hold("echo", "ran")
    (tmp_path / "stop").write_text("StopRequested")
    rota.answers.put((200, RELEASE))
    assert (gate.communicate()[0], gate.returncode) == ("", 143)
    assert (tmp_path / "message").read_text() == GATE_CLOSED_MESSAGE


def test_the_command_never_sees_a_time_before_its_due_time_on_the_coarse_clock(hold, rota):
    due = int(time.time()) + 2
    gate = hold("perl", "-e", "print time", due=due)
    rota.answers.put((200, RELEASE))
    assert int(gate.communicate()[0]) >= due


def test_the_gate_does_not_wait_for_a_clock_that_is_far_off(hold, rota):
    gate = hold("echo", "ran", due=int(time.time()) + 3600)
    rota.answers.put((200, RELEASE))
    assert gate.communicate()[0] == "ran\n"


def test_a_command_that_cannot_run_gives_the_runtimes_exit_code_and_says_why(hold, rota):
    gate = hold("no-such-command")
    rota.answers.put((200, RELEASE))
    assert (gate.communicate()[0], gate.returncode) == (
        "rota-gate: cannot execute no-such-command: No such file or directory\n",
        128,
    )


def test_the_gate_copies_itself_for_any_user_whatever_the_umask(tmp_path):
    for _ in range(2):
        subprocess.run([gate_program(), "install", GATE_VERSION, tmp_path / "gate"], check=True, umask=0o077)
    copy = tmp_path / "gate"
    assert (copy.read_bytes(), copy.stat().st_mode & 0o777) == (gate_program().read_bytes(), 0o555)


def test_a_gate_of_another_version_is_not_installed(tmp_path):
    installer = subprocess.run([gate_program(), "install", "1", tmp_path / "gate"], capture_output=True)
    assert installer.returncode == 2
    assert not (tmp_path / "gate").exists()


@pytest.mark.parametrize(("architecture", "elf_machine"), [("x86_64", 62), ("aarch64", 183)])
def test_the_gate_compiles_for_both_architectures(architecture, elf_machine):
    header = gate_program(architecture=architecture).read_bytes()[:20]
    assert int.from_bytes(header[18:], "little") == elf_machine
