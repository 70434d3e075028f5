import random
import time

import pytest

STOPPED = 143

# The journal is buffered and never closed, as a careless job's would be.
UNITS = """
    import itertools, random
    journal = open("journal", "wb")
    numbers = itertools.count()
    def note(step, number):
        journal.write(f"{step} {number}\\n".encode())
"""
THREADS = """
    @rota.safe_point
    def second_half(number):
        time.sleep(random.random() / 200)
        note("end", number)
        rota.count_error(1)

    def work():
        while True:
            with rota.safe_point():
                number = next(numbers)
                note("begin", number)
                time.sleep(random.random() / 200)
                second_half(number)

    threads = [threading.Thread(target=work) for _ in range(50)]
    [thread.start() for thread in threads]
    print("working", flush=True)
    [thread.join() for thread in threads]
    print("finished")
"""
TASKS = """
    @rota.safe_point()
    async def second_half(number):
        await asyncio.sleep(random.random() / 200)
        await asyncio.to_thread(rota.safe_point(note), "end", number)
        rota.count_error(1)

    async def work():
        while True:
            async with rota.safe_point():
                number = next(numbers)
                note("begin", number)
                if number == 0:
                    print("working", flush=True)
                await asyncio.sleep(random.random() / 200)
                await asyncio.create_task(second_half(number))

    async def main():
        await asyncio.gather(*(work() for _ in range(50)))
        print("finished")

    asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("workers", "seed"),
    [pytest.param(THREADS, seed, id=f"threads-{seed}") for seed in range(20)]
    + [pytest.param(TASKS, seed, id=f"tasks-{seed}") for seed in range(4)],
)
def test_a_stop_at_any_moment_leaves_no_unit_half_done(pod, reports, workers, seed):
    process = pod.start(f"{UNITS}    random.seed({seed}){workers}")
    assert process.stdout.readline() == "working\n"
    time.sleep(random.Random(seed).uniform(0, 0.08))
    pod.stop(process, "file" if seed % 2 else "signal")

    job = pod.finish(process, exit_code=STOPPED)

    lines = [line.split() for line in (pod.directory / "journal").read_text().splitlines()]
    begun, ended = ({number for step, number in lines if step == wanted} for wanted in ("begin", "end"))
    assert begun == ended
    assert reports.fields == {"errors": {"1": len(begun)}}
    assert (job.stdout, job.stderr) == ("", "")


def test_the_main_thread_exits_although_it_slept_through_the_first_interrupt(pod):
    process = pod.start("""
    senders = iter([lambda *_: None])
    send = signal.pthread_kill
    signal.pthread_kill = lambda *target: next(senders, send)(*target)
    with rota.safe_point():
        print("working", flush=True)
    try:
        threading.Event().wait()
    finally:
        print("cleaned up")
    """)
    assert process.stdout.readline() == "working\n"
    pod.stop(process, "file")
    assert pod.finish(process, exit_code=STOPPED).stdout == "cleaned up\n"


@pytest.mark.parametrize("way", ["file", "signal"])
def test_the_open_section_finishes_then_the_job_cleans_up(pod, reports, way):
    process = pod.start("""
        try:
            with rota.safe_point():
                print("inside", flush=True)
                while not rota.stop_requested():
                    time.sleep(0.01)
                os.kill(os.getpid(), signal.SIGTERM)
                with rota.safe_point():
                    rota.message("nested")
            with rota.safe_point():
                rota.message("admitted after the stop")
        finally:
            rota.message("cleaned up")
    """)
    process.stdout.readline()
    pod.stop(process, way)
    pod.finish(process, exit_code=STOPPED)
    assert reports.texts == ["nested", "cleaned up"]


def test_a_stop_before_the_start_admits_nothing(pod):
    pod.project("stop", "Graceful")
    assert pod.run("with rota.safe_point(): print('worked')", exit_code=STOPPED).stdout == ""


def test_a_job_idle_between_sections_ends(pod):
    process = pod.start("""
        with rota.safe_point():
            print("worked", flush=True)
        threading.Event().wait()
    """)
    process.stdout.readline()
    pod.stop(process, "file")
    assert pod.finish(process, exit_code=STOPPED).stderr == ""


def test_the_stop_file_does_not_end_a_job_without_safe_points(pod):
    pod.project("stop", "Graceful")
    assert pod.run("print(rota.stop_requested()); rota.message('a'); rota.flush()").stdout == "True\n"


ENDINGS = {
    "returns": "with rota.safe_point(): rota.request_stop(); rota.message('whole')",
    "swallows the exit": """
        rota.message("whole")
        try:
            rota.request_stop()
            threading.Event().wait()
        except BaseException:
            sys.exit(0)
    """,
    "leaves a daemon thread inside": """
        inside = threading.Event()
        @rota.safe_point
        def work():
            rota.request_stop()
            inside.set()
            threading.main_thread().join()
            rota.message("whole")
        threading.Thread(target=work, daemon=True).start()
        inside.wait()
    """,
    "has its own handler": """
        signal.signal(signal.SIGTERM, lambda *_: rota.request_stop())
        with rota.safe_point():
            signal.raise_signal(signal.SIGTERM)
            rota.message("whole")
        threading.Event().wait()
    """,
    "has a pool's queue left": """
        from concurrent.futures import ThreadPoolExecutor
        @rota.safe_point
        def work(number):
            rota.request_stop()
            rota.message("whole")
        with ThreadPoolExecutor(1) as pool:
            list(pool.map(work, range(1000)))
    """,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_stopped_job_never_looks_finished(pod, reports, ending):
    pod.run(ENDINGS[ending], exit_code=STOPPED)
    assert reports.texts == ["whole"]


def test_a_thread_that_never_ends_does_not_keep_the_process(pod):
    code = """
        threading.Thread(target=threading.Event().wait).start()
        rota.set_summary("stopping")
        rota.request_stop()
    """
    pod.run(code, exit_code=STOPPED, ROTA_SDK_EXIT_TIMEOUT="0.2")
    assert pod.termination_message == {"message": "stopping"}


def test_a_task_that_outlives_its_section_is_not_nested(pod):
    code = """
        @rota.safe_point
        async def later():
            print("admitted")
        async def main():
            async with rota.safe_point():
                task = asyncio.create_task(later())
                rota.request_stop()
            await task
        asyncio.run(main())
    """
    assert pod.run(code, exit_code=STOPPED).stdout == ""


def test_a_forked_child_can_still_be_terminated(pod):
    job = pod.run("""
        import multiprocessing
        context = multiprocessing.get_context("fork")
        ready = context.Event()
        @rota.safe_point
        def work():
            ready.set()
            time.sleep(120)
        child = context.Process(target=work)
        child.start()
        ready.wait()
        child.terminate()
        child.join()
        print(child.exitcode)
    """)
    assert job.stdout == "-15\n"


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("async def main():\n with rota.safe_point(): pass\nasyncio.run(main())", "must be `async with"),
        ("@rota.safe_point\ndef rows(): yield", "a generator runs after"),
        ("section = rota.safe_point()\nwith section, section: pass", "entered once"),
    ],
    ids=["blocking the loop", "generator", "reused"],
)
def test_a_use_that_would_protect_nothing_is_refused(pod, code, complaint):
    assert complaint in pod.run(code, exit_code=1).stderr
