"""Tests the console's pages for Jobs and runs in a browser. Each test is one task of an engineer on call."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.launch import READER
from tests.console.pages import button, confirm, log_lines, region
from tests.support.objects import instant, job, run, schedule, unplaced_job
from tests.support.waiting import eventually

MARKUP = "<img src=x onerror=alert(1)><b>&amp;</b>"
LONG_ID = 2**53 + 1


def test_finding_a_failure_by_keyboard_as_the_page_updates_itself(space, page):
    space.apply(*(unplaced_job(f"filler-{number:02}") for number in range(50)))
    space.apply(unplaced_job("report", displayName=MARKUP), run("first", "report", group=MARKUP))
    rows = page.locator("tbody tr")
    expect(page.get_by_text("50 of 51")).to_be_visible()
    assert "key=" not in page.url
    page.keyboard.press("]")
    expect(rows).to_contain_text([MARKUP])
    page.keyboard.press("[")
    expect(rows).to_have_count(50)

    page.keyboard.type("/ REPO")
    expect(rows).to_have_count(1)
    space.end_pod(space.pod_of("first"), exit_code=3, message=MARKUP)
    expect(rows).to_contain_text("Failed · Error")
    expect(button(page, "Failing 1")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_be_focused()

    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("report")
    expect(region(page, "Duration").get_by_role("link", name="Failed")).to_be_visible()
    expect(region(page, "Runs")).to_contain_text(f"group {MARKUP}")
    page.keyboard.press("y")
    expect(page.locator(".why")).to_contain_text(MARKUP)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(region(page, "Attempts")).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)

    page.keyboard.type("tt")
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(15, 17, 22)")
    page.keyboard.press("t")
    expect(page.locator("html")).to_have_css("background-color", "rgb(245, 246, 248)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(15, 17, 22)")


def test_running_from_the_form_then_the_queue_and_stopping(space, page, visit):
    parameters = [
        {"name": "ID", "type": "Integer", "required": True, "description": MARKUP},
        {"name": "FORMAT", "choices": ["A4", "Letter"], "default": "A4"},
        {"name": "NOTE"},
    ]
    space.apply(unplaced_job("render", parameters=parameters, concurrency={"limit": 0}))
    for name, group in ("a1", "a"), ("a2", "a"), ("b1", "b"):
        space.apply(run(name, "render", group=group, parameters={"ID": LONG_ID}))
        space.wait("jobruns", name, phase="Queued")
    visit(f"job/{space.name}/render")
    expect(region(page, "Queue by group").locator("tbody tr")).to_have_text(
        [re.compile("^a2"), re.compile("^b1")]
    )

    button(page, "Stop a1").click()
    confirm(page, "Stop")
    assert space.finished("a1")["reason"] == "Cancelled"
    assert space.get("jobruns", "a1")["spec"]["stop"] == "IfQueued"

    page.get_by_role("link", name="a1", exact=True).click()
    button(page, "Run again").click()
    number = page.get_by_role("textbox", name="ID Integer")
    expect(number).to_have_value(str(LONG_ID))
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    number.fill("twelve")
    page.get_by_label("FORMAT").select_option("Letter")
    confirm(page, "Run")
    beside_field = page.locator(".field", has=number).get_by_role("alert")
    expect(beside_field).to_have_text('"twelve" is not an Integer')
    expect(number).to_be_focused()
    number.fill("12")
    number.press("Enter")

    expect(page.locator(".heading")).to_contain_text("Queued")
    spec = space.get("jobruns", page.get_by_role("heading", level=1).inner_text())["spec"]
    assert (spec["parameters"], spec["group"]) == ({"ID": "12", "FORMAT": "Letter"}, "a")
    assert spec["requestedBy"] == f"system:serviceaccount:{space.name}:on-call"
    assert len(space.list("jobruns")) == 4
    page.keyboard.press("3")
    page.get_by_label("Phase").select_option("Stopped")
    expect(page.locator("tbody tr")).to_have_text([re.compile("^a1")])


def test_the_timeline_and_pausing(space, page, visit):
    space.apply(unplaced_job("tick"), schedule("often", "tick", every="1s"))
    space.apply(unplaced_job("once"), run("done", "once"))
    space.end_pod(space.pod_of("done"))
    space.apply(schedule("soon", "once", at=instant(600)), schedule("later", "once", at=instant(900)))
    visit("timeline?span=1h")
    for mark in "Succeeded", "Starting", "Skipped · Overlap", "Coming · often", "Coming · later":
        expect(page.get_by_role("link", name=mark).first).to_be_visible()
    page.get_by_role("link", name="Coming · soon").focus()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("link", name="Coming · later")).to_be_focused()
    expect(page.locator("#tip")).to_contain_text("Coming · later")
    expect(page.get_by_role("button", name="Times")).to_contain_text("UTC+5:30")

    page.get_by_role("link", name="tick", exact=True).click()
    expect(region(page, "Schedules")).to_contain_text("Every second")
    expect(region(page, "Skipped")).to_contain_text("Overlap")
    page.keyboard.press("p")
    page.keyboard.type("2 H")
    page.keyboard.press("Tab")
    page.keyboard.type("disk is full\n")
    expect(page.locator("main > .notice")).to_contain_text("disk is full")
    assert space.wait("jobs", "tick", lambda status: "pause" in status)["pause"]["reason"] == "disk is full"
    button(page, "Resume the Job tick").click()
    confirm(page, "Resume")
    space.wait("jobs", "tick", lambda status: "pause" not in status)
    button(page, "Pause the schedule often").click()
    expect(page.get_by_role("dialog").get_by_role("heading")).to_have_text("Pause the schedule often")
    confirm(page, "Pause")
    expect(region(page, "Schedules")).to_contain_text("Paused until")


def test_a_schedule_shows_why_it_prestarts_nothing(space, page, visit):
    space.apply(unplaced_job("work"), schedule("soon", "work", at=instant(1800), prestart="1h"))
    visit("jobs")
    page.get_by_role("link", name="work", exact=True).click()
    expect(region(page, "Schedules")).to_contain_text("Unavailable (NoGateImage): The installation has no")


@pytest.mark.node
def test_a_live_log_with_attempts_and_progress(space, page, visit):
    # On a busy node, the runtime can drop what a container writes in its last instant.
    script = f"""
        [ $ROTA_ATTEMPT = 2 ] || {{ seq 6000; sleep 1; exit 1; }}
        trap 'echo bye; exit 0' TERM
        printf '\\033[31mERROR\\033[0m %s\\n' '{MARKUP}'
        wget -qO /dev/null --header "Authorization: Bearer $(cat /var/run/rota/token)" \
            --post-data '{json.dumps({"progress": 420})}' $ROTA_REPORT_URL
        while true; do sleep 0.1; done"""
    space.apply(job("talk", script, retry={"limit": 1, "backoff": "1ms"}), run("once", "talk"))
    visit(f"run/{space.name}/once")
    lines = log_lines(page)
    expect(lines).to_have_text([f"ERROR {MARKUP}"])
    expect(page.locator(".heading").get_by_role("progressbar")).to_have_text("42%")

    page.keyboard.press("s")
    confirm(page, "Stop")
    expect(lines).to_have_text([f"ERROR {MARKUP}", "bye"])
    expect(page.locator(".heading")).to_contain_text("Stopped")

    page.get_by_role("link", name="Attempt 1").click()
    expect(region(page, "Log").locator("footer")).to_contain_text("The last 5,000 lines")
    expect(page.get_by_role("log").locator("div:last-child")).to_be_in_viewport()
    page.get_by_role("searchbox").fill("5999")
    expect(lines).to_have_text(["5999"])
    with page.expect_download() as download:
        button(page, "Download the log").click()
    assert Path(download.value.path()).read_text().split() == [str(number) for number in range(1, 6001)]


@pytest.mark.parametrize("rules", [READER])
def test_refusals_and_outages_are_told(space, console, page, visit):
    space.apply(unplaced_job("report"))
    expect(button(page, "Run report")).to_have_accessible_description(re.compile("You may not start runs"))
    button(page, "Run report").click()
    expect(page.get_by_role("alert")).to_contain_text(f"You may not start runs in {space.name}")
    page.keyboard.press("Escape")

    visit("jobs?namespace=default")
    expect(page.get_by_role("alert")).to_contain_text("may not list runs in default")
    expect(page.locator("tbody tr")).to_have_count(0)
    page.get_by_label("Namespace").select_option(space.name)
    expect(page.locator("tbody tr")).to_have_count(1)

    space.operator.kill()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Not updated since .* no answer from Rota"))
    expect(page.locator("tbody tr")).to_have_count(1)

    page.evaluate("localStorage.clear()")
    expect(page.get_by_text("This browser lacks the key")).to_be_visible()
    page.goto(console.link)
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.get_by_role("searchbox")).to_be_visible()


@pytest.mark.node
def test_a_log_that_broke_off_or_was_removed_says_so(space, page, visit):
    space.apply(job("talk", "echo hello"), run("once", "talk"))
    pod = space.finished("once")["podName"]
    eventually(lambda: space.db.stored_log(pod))
    space.delete("pods", pod)

    space.db.mark_logs(broke_off=True)
    visit(f"run/{space.name}/once")
    expect(page.get_by_text("It may be incomplete")).to_be_visible()

    space.db.remove_logs()
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("removed to free storage")
