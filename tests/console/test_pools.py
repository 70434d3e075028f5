"""Tests the console's pools, priorities and places in line, in a real browser."""

from playwright.sync_api import expect

from tests.support.objects import pool, run, unplaced_job


def test_a_waiting_run_shows_its_pool_and_its_place_and_can_be_prioritized(space, page):
    space.apply(pool("db", limit=1), unplaced_job("work", pools=[{"name": "db"}], concurrency={"limit": 5}))
    space.apply(*(run(name, "work") for name in ("holder", "earlier", "later")))
    space.wait("jobpools", "db", waiting=2)
    expect(page.get_by_label("Pools")).to_contain_text("1 of 1")

    page.get_by_role("link", name="work", exact=True).click()
    expect(page.get_by_label("Pools")).to_contain_text(f"{space.name}/db")
    page.get_by_role("link", name="later", exact=True).click()
    expect(page.get_by_label("Details")).to_contain_text("Place in queue2")
    page.get_by_role("button", name="Prioritize").click()
    page.get_by_role("spinbutton").fill("5")
    page.get_by_role("button", name="Set priority").click()

    expect(page.get_by_label("Details")).to_contain_text("Priority5Place in queue1Place in poolabout 1")
    assert space.get("jobruns", "later")["spec"]["priority"] == 5
