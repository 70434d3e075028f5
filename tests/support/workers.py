"""Starts real workers for tests, and builds the Jobs and clients that use them."""

from rota.calls import Client
from sandbox.workers import python_worker
from tests.read_api.callers import EVERYTHING, account
from tests.support.objects import resource

TASKS = """
import asyncio, concurrent.futures, contextvars, ctypes, os, signal, subprocess, time
import rota_sdk as rota

def double(N: int):
    return {"TWICE": N * 2, "PID": os.getpid(), "POD": os.uname().nodename}

async def double_later(N: int):
    await asyncio.sleep(0)
    return double(N)

def nothing(**_):
    pass

def nap(SECONDS: float):
    print("hello")
    time.sleep(SECONDS)
    return double(0)

def fail():
    raise ValueError("no such document")

def crash():
    os.kill(os.getpid(), signal.SIGSEGV)

def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("hello")
    time.sleep(600)

def print_everywhere(WORD: str):
    print("python", WORD)
    subprocess.run(["echo", "child", WORD])
    ctypes.CDLL(None).puts(f"c {WORD}".encode())
    rota.message(WORD)

def print_much(LINES: int):
    for line in range(LINES):
        print(f"{line:099}")

def resume():
    run = rota.current_run()
    if run.checkpoint is None:
        rota.save_checkpoint("half way")
        raise RuntimeError
    return {"FROM": run.checkpoint}

def work_in_units():
    print("hello")
    while True:
        with rota.safe_point():
            print("begin")
            time.sleep(0.05)
            print("end")

threads = concurrent.futures.ThreadPoolExecutor(1)

def use_thread():
    def ask(*call):
        answer = threads.submit(*call)
        return str(answer.exception() or answer.result())

    def name():
        return rota.current_run().name

    return {
        "READ": ask(name),
        "WROTE": ask(rota.set_output, "FROM_THREAD", 1),
        "ADOPTED": ask(contextvars.copy_context().run, name),
    }

def tell_shard():
    print("shard", os.environ["ROTA_SHARD_INDEX"])

def tell_time():
    return {"NOW": time.time()}
"""


def apply_worker(space, name="erp", **spec):
    return space.apply(*python_worker(name, space.box.ensure_python_image(), TASKS, **spec))


def worker_job(name, function=None, *, worker="erp", command=None, parameters=None, **spec):
    """Build a Job that calls a function of TASKS. `parameters` maps names to types."""
    work = {"command": command} if command else {"function": f"tasks:{function or name.replace('-', '_')}"}
    declared = [{"name": key, "type": kind} for key, kind in (parameters or {}).items()]
    return resource("Job", name, {"worker": {"name": worker, **work}, "parameters": declared, **spec})


def caller(space, name="application", *rules, operator=None):
    token = account(space, name, *(rules or [EVERYTHING]))
    return Client(namespace=space.name, server=(operator or space.operator).url, token=token)


def worker_pods(space):
    return space.list("pods", "rota.dev/worker")
