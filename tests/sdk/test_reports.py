import signal
import socket
from datetime import datetime

import pytest

REPORT_ALL = """
    rota.set_output("ROWS", 12)
    rota.set_output("FILE", "żółć.csv")
    rota.count_error(9)
    rota.count_error(9, 2)
    rota.set_progress(1, total=4)
    rota.save_checkpoint("page 3")
    rota.set_summary("done")
    rota.message("hello")
"""
ALL_FIELDS = {
    "outputs": {"ROWS": 12, "FILE": "żółć.csv"},
    "errors": {"9": 3},
    "progress": 250,
    "checkpoint": "page 3",
    "message": "done",
}


@pytest.fixture
def silent_port():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def url_of(port):
    return f"http://127.0.0.1:{port.getsockname()[1]}/"


def test_reports_take_both_ways_and_ignore_proxies(pod, reports, silent_port):
    proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "all_proxy"], url_of(silent_port))
    job = pod.run(REPORT_ALL, **proxies)
    assert reports.fields == pod.termination_message == ALL_FIELDS
    assert reports.texts == ["hello"]
    assert datetime.fromisoformat(reports.messages[0]["time"]).tzinfo
    assert job.stderr == ""


def test_a_crash_still_reports(pod, reports):
    pod.run(REPORT_ALL + "    raise KeyError", exit_code=1)
    assert reports.fields == ALL_FIELDS


@pytest.mark.parametrize("fault", ["unreachable", "hanging"])
def test_an_absent_operator_never_fails_the_job(pod, silent_port, fault):
    if fault == "hanging":
        silent_port.listen()
    job = pod.run(REPORT_ALL, ROTA_REPORT_URL=url_of(silent_port), ROTA_SDK_EXIT_TIMEOUT="0.2")
    assert pod.termination_message == ALL_FIELDS
    assert "did not get the last reports" in job.stderr


def test_a_checkpoint_survives_a_kill(pod):
    pod.run("rota.save_checkpoint('7'); os.kill(os.getpid(), signal.SIGKILL)", exit_code=-signal.SIGKILL)
    assert pod.termination_message == {"checkpoint": "7"}


def test_passing_faults_are_retried_with_the_rotated_token(pod, reports):
    statuses = [401, 429, 503]

    def answer(report):
        pod.project("token", "second\n")
        return statuses.pop(0) if statuses else 204

    reports.answer = answer
    pod.run(REPORT_ALL)
    assert (reports.fields, reports.texts) == (ALL_FIELDS, ["hello"])
    assert (reports.tokens[0], reports.tokens[-1]) == ("Bearer first", "Bearer second")


def test_a_refused_field_spares_the_others(pod, reports):
    reports.answer = lambda report: 400 if "outputs" in report else 204
    job = pod.run(REPORT_ALL)
    assert reports.fields.keys() == ALL_FIELDS.keys() - {"outputs"}
    assert "refused the report of outputs" in job.stderr


def test_a_closed_attempt_is_left_alone(pod, reports):
    reports.answer = lambda report: 409
    job = pod.run("rota.message('a'); print(rota.flush(120)); rota.message('b')")
    assert (job.stdout, len(reports.tokens)) == ("False\n", 1)


def test_a_flood_is_merged_and_split_within_the_limits(pod, reports):
    pod.run("""
        def count():
            for _ in range(1000):
                rota.count_error(3)
        threads = [threading.Thread(target=count) for _ in range(8)]
        [thread.start() for thread in threads]
        for _ in range(250):
            rota.message("same")
        for _ in range(50):
            rota.message("漢" * 3000)
    """)
    assert reports.fields == {"errors": {"3": 8000}}
    assert reports.texts == ["same"] * 250 + ["漢" * 2048] * 50
    assert len({message["time"] for message in reports.messages}) == 300


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ('set_output("not a name", 1)', "ValueError"),
        (r'set_output("NUL", "\0")', "ValueError"),
        ('set_output("HUGE", "x" * 20000)', "ValueError"),
        ('set_output("NAN", [float("nan")])', "ValueError"),
        ('set_output("MANY", list(range(10000)))', "ValueError"),
        ('set_output("SET", {1})', "TypeError"),
        ("count_error(100)", "ValueError"),
        ('save_checkpoint("é" * 20000)', "ValueError"),
        (r'save_checkpoint("\ud800")', "ValueError"),
    ],
)
def test_a_value_that_cannot_be_sent_raises(pod, reports, call, error):
    job = pod.run(f"rota.{call}", exit_code=1, ROTA_RUN="not-a-task")
    assert job.stderr.splitlines()[-1].startswith(error)
    assert reports.fields == {}


def test_an_output_of_a_forked_child_raises(pod):
    job = pod.run("os.wait() if os.fork() else rota.set_output('ROWS', 1)")
    assert "RuntimeError: a forked child cannot report" in job.stderr


def test_a_unit_test_gets_a_run_of_its_own(pod, reports):
    pod.run("""
        from datetime import date
        from rota_sdk.testing import fresh_run
        for values in ({"PAGES": 3, "DAY": date(2027, 1, 4)}, {"FULL": True}):
            with fresh_run(values, ROTA_CHECKPOINT="2") as report:
                assert (dict(rota.current_run().parameters), rota.current_run().checkpoint) == (values, "2")
                assert report == {}
                rota.set_output("RATIO", 0.5)
                assert report == {"outputs": {"RATIO": 0.5}}
        assert rota.current_run().parameters == {}
    """)
    assert reports.fields == {}


@pytest.mark.parametrize("fault", ["away", "refusing", None])
def test_the_message_keeps_to_its_share_and_marks_what_reached_rota_in_neither_way(pod, reports, fault):
    reports.answer = lambda report: {"away": 503, "refusing": 400, None: 204}[fault]
    code = "rota.set_output('FILES', 'x' * 3500); rota.set_output('ROWS', 1)"
    pod.run(
        code, ROTA_TERMINATION_MESSAGE_BYTES="3072", ROTA_SDK_EXIT_TIMEOUT="0.5" if fault == "away" else "60"
    )
    assert pod.termination_message == {"outputs": {"ROWS": 1}} | ({"leftOut": ["outputs"]} if fault else {})


def test_the_operator_tells_the_share_of_a_pod_with_injected_containers(pod, reports):
    reports.headers = {"Rota-Termination-Message-Bytes": "2048"}
    pod.run("rota.set_output('FILES', 'x' * 3500); rota.set_output('ROWS', 1)")
    assert pod.termination_message == {"outputs": {"ROWS": 1}}


def test_text_and_progress_are_made_to_fit(pod, reports):
    pod.run(r"""
        for number in range(64):
            rota.set_output(f"N{number}", number)
        rota.set_progress(float("nan"))
        rota.set_progress(0, total=0)
        rota.set_summary("a\0b\udc80")
    """)
    outputs = {f"N{number}": number for number in range(64)}
    assert reports.fields == {"outputs": outputs, "progress": 1000, "message": "a\ufffdb\ufffd"}


def test_a_list_is_an_output_and_may_be_large_in_a_task_of_a_flow(pod, reports):
    pod.run(r"""
        import os
        files = ["é", {"a": None}]
        rota.set_output("FILES", files)
        files.clear()
        os.environ.update(ROTA_TASK_NAME="list", ROTA_SHARD_COUNT="1")
        rota.set_output("MANY", tuple(range(10000)))
    """)
    assert reports.fields == {"outputs": {"FILES": ["é", {"a": None}], "MANY": list(range(10000))}}


def test_a_parameter_that_came_as_a_file_is_read(pod, tmp_path):
    (tmp_path / "value").write_text("[1,2]")
    job = pod.run(f"""
        import os
        os.environ.update(ROTA_FILE_PARAMETERS="COUNTS", COUNTS_FILE="{tmp_path / "value"}")
        print(rota.current_run().parameters["COUNTS"])
    """)
    assert job.stdout == "[1,2]\n"


def test_the_termination_message_keeps_what_fits(pod, reports):
    pod.run("""
        rota.save_checkpoint("stale")
        rota.save_checkpoint("x" * 32768)
        rota.set_output("LARGE", "x" * 5000)
        rota.set_output("ROWS", 12)
        rota.count_error(10)
        rota.set_summary("漢" * 2048)
    """)
    kept = pod.termination_message
    assert kept.pop("message").startswith("漢" * 1300)
    assert kept == {"errors": {"10": 1}, "outputs": {"ROWS": 12}}
    assert len(reports.fields["checkpoint"]) == 32768


def test_a_transaction_keeps_messages_only_when_it_ends_well(pod, reports):
    pod.run("""
        from contextlib import suppress
        with rota.transaction():
            rota.message("kept")
            with suppress(KeyError), rota.transaction():
                rota.message("lost with the inner block")
                rota.message("at once", at_once=True)
                raise KeyError
        with suppress(KeyError), rota.transaction():
            with rota.transaction():
                rota.message("lost with the outer block")
            raise KeyError
        rota.message("outside")
    """)
    assert reports.texts == ["at once", "kept", "outside"]


def test_tasks_have_their_own_transactions(pod, reports):
    pod.run("""
        async def work(name, fails):
            with rota.transaction():
                await asyncio.sleep(0)
                rota.message(name)
                await asyncio.sleep(0)
                assert not fails

        async def main():
            await asyncio.gather(work("good", False), work("bad", True), return_exceptions=True)
            with rota.transaction():
                late = asyncio.create_task(work("late", False))
            await late

        asyncio.run(main())
    """)
    assert reports.texts == ["good", "late"]
