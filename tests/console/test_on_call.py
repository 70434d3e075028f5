"""The report, the search of logs, the audit and a run's changes, in a browser."""

from playwright.sync_api import expect

from tests.console.pages import button, confirm_and_wait, cut_off, region
from tests.on_call.playing import play
from tests.support.objects import unplaced_job
from tests.support.waiting import eventually


def test_the_morning_after(space, page, visit):
    space.apply(unplaced_job("export"), unplaced_job("import"))
    pod_name = play(space, "good", "export")["podName"]
    space.db.stored_log(pod_name)
    space.db.store_log(pod_name, b"sent <b>order</b> 17\nother\n")
    space.apply(unplaced_job("export", timeout="5m"))
    space.ready("jobs", "export")
    play(space, "other", "import", 1, "<i>refused</i>")
    play(space, "bad", "export", 1, "<i>refused</i>")

    visit("")
    failures = region(page, "Failures, by cause")
    expect(failures.get_by_role("row")).to_have_count(2)
    assert cut_off(page) == []
    failures.get_by_role("link", name="Exit code 1: <i>refused</i>").click()
    expect(region(page, "Changed since the last success").get_by_role("row").last).to_have_text(
        "timeoutnot set5m"
    )
    button(region(page, "Template that ran"), "Show").click()
    expect(region(page, "Template that ran")).to_contain_text('"schedulerName": "the-test"')

    page.keyboard.press("0")
    button(failures, "Run again").click()
    confirm_and_wait(page, "Run 2 again")
    assert len(space.list("jobruns")) == 5
    expect(failures).to_contain_text("2 already run again")

    button(page, "Pause all").click()
    page.get_by_label("Reason").fill("a move")
    confirm_and_wait(page, "Pause all")
    space.wait("jobs", "import", lambda status: "pause" in status)
    button(page, "Resume all").click()
    confirm_and_wait(page, "Resume all")
    eventually(lambda: "pause" not in space.status("jobs", "import"))

    page.get_by_role("link", name="Audit").click()
    page.get_by_label("Action").select_option("Pause")
    expect(page.get_by_role("row").last).to_contain_text("a move")
    expect(page.get_by_role("row").last).to_contain_text("not verified")

    page.get_by_role("link", name="Logs").click()
    page.get_by_label("Search logs").fill("(")
    expect(page.get_by_role("alert")).to_contain_text("is not an RE2 expression")
    page.get_by_label("Search logs").fill(r"order\S+ \d+")
    expect(page.get_by_role("row").last).to_contain_text("sent <b>order</b> 17")
    expect(page.get_by_text("1 line", exact=True)).to_be_visible()
