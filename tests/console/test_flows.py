"""Tests the console's pages for flows in a browser."""

import re

from playwright.sync_api import expect

from tests.support.objects import resource, unplaced_job

TASKS = [
    {"name": "load", "jobName": "step", "next": ["merge", "publish"], "resumable": True},
    {"name": "merge", "jobName": "step", "next": ["publish"]},
    {"name": "publish", "jobName": "step", "manual": True},
]


def task(page, name):
    return page.locator(".graph").get_by_role("link", name=re.compile(f"^{name}"))


def act(page, verb, name, **fields):
    task(page, name).click()
    page.get_by_role("button", name=f"{verb} {name}", exact=True).click()
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label).fill(text)
    dialog.get_by_role("button", name=verb).click()
    expect(dialog).to_be_hidden()


def end_task(space, cycle, name, revision, exit_code):
    def current(status):
        return next((entry for entry in status.get("tasks", ()) if entry["name"] == name), {})

    status = space.wait(
        "jobflowruns",
        cycle,
        lambda body: current(body).get("revision") == revision and "run" in current(body),
    )
    space.end_pod(space.pod_of(current(status)["run"]), exit_code)


def test_repairing_a_cycle_on_its_graph(space, page):
    space.apply(unplaced_job("step"), resource("JobFlow", "nightly", {"tasks": TASKS}))
    page.get_by_role("link", name="nightly").click()
    expect(page.get_by_role("region", name="No cycle yet")).to_contain_text("publish")
    load, merge, publish = (task(page, declared["name"]).bounding_box()["x"] for declared in TASKS)
    assert load < merge < publish

    page.get_by_role("button", name="Run nightly").click()
    page.get_by_role("dialog").get_by_role("button", name="Run").click()
    expect(task(page, "load")).to_contain_text("Starting")
    cycle = page.get_by_role("combobox", name="Cycle").input_value()
    end_task(space, cycle, "load", 1, exit_code=1)
    expect(task(page, "load")).to_have_class("task bad")
    expect(task(page, "merge")).to_contain_text("Held")

    act(page, "Resume", "load", Reason="<b>file</b> fixed")
    end_task(space, cycle, "load", 2, exit_code=0)
    expect(task(page, "load")).to_have_class("task good")
    expect(page.get_by_role("region", name="Task")).to_contain_text("<b>file</b> fixed")
    page.get_by_role("combobox", name="Revision").select_option("1")
    expect(task(page, "load")).to_contain_text("Failed")

    act(page, "Stop", "merge")
    act(page, "Skip", "merge", Outputs=" ROWS = 0\n")
    expect(task(page, "publish")).to_contain_text("Needs release")
    act(page, "Release", "publish")
    end_task(space, cycle, "publish", 1, exit_code=1)
    act(page, "Rerun", "publish")
    actions = space.get("jobflowruns", cycle)["spec"]["actions"]
    assert [action["action"] for action in actions] == ["Resume", "Stop", "Skip", "Release", "Rerun"]
    assert actions[2]["outputs"] == {"ROWS": "0"}

    page.get_by_role("button", name="Stop cycle").click()
    page.get_by_role("dialog").get_by_role("button", name="Stop").click()
    assert space.finished(cycle, "jobflowruns")["phase"] == "Stopped"
    space.apply(resource("JobFlowRun", "second", {"flowName": "nightly"}))
    page.get_by_role("combobox", name="Cycle").select_option("second")
    expect(task(page, "load")).to_contain_text("Starting")
    task(page, "load").click()
    page.get_by_role("region", name="Task").get_by_role("link").last.click()
    expect(page.get_by_role("link", name="load of second")).to_be_visible()
