"""Tests signing in to the shared console and out of it, in a real browser and at a real OpenID provider."""

import re

from playwright.sync_api import expect

from tests.console.pages import button, confirm, region
from tests.gateway.provider import sign_in
from tests.gateway.site import bind
from tests.read_api.callers import rule
from tests.support.objects import run, unplaced_job


def end_session(context):
    context.clear_cookies(name=re.compile("rota-session"))


def test_a_sign_out_holds_in_every_tab_and_the_next_sign_in_asks_who_it_is(bare, site):
    bare.apply(unplaced_job("report"))
    first = site.open_as("editor")
    second = first.context.new_page()
    second.goto(f"{site.url}/#/jobs")
    expect(button(second, "Run report")).to_be_visible()

    first.route("**/api/sign-out", lambda route: route.abort(), times=1)
    button(first, "Sign out").click()
    expect(first.get_by_role("alert")).to_contain_text("The sign-out has failed")

    # The person does not confirm at the provider, which so still knows them.
    button(first, "Sign out").click()
    expect(button(first, "End")).to_be_visible()
    assert "id_token_hint=" in first.url
    expect(second.get_by_text("You are signed out")).to_be_visible()
    second.reload()
    second.get_by_role("link", name="Sign in").click()
    sign_in(second, "editor")

    button(second, "Sign out").click()
    button(second, "End").click()
    expect(second.get_by_text("The provider's session has ended")).to_be_visible()
    # Even a browser that has forgotten the sign-out is now asked who it is.
    second.context.clear_cookies(name=re.compile("rota"))
    second.goto(site.url)
    expect(second.get_by_label("Name")).to_be_visible()


def test_a_form_outlasts_its_session_and_never_acts_for_another_person_unnoticed(bare, site):
    bind(bare, "deputy", "User", "oidc:deputy@example.com", rule("*", "*"))
    bare.apply(unplaced_job("report", parameters=[{"name": "NOTE"}]))
    page = site.open_as("editor", f"{site.url}/#/jobs")
    button(page, "Run report").click()
    page.get_by_label("NOTE").fill("typed with care")

    page.context.clear_cookies()
    expect(page.get_by_text("You are not signed in")).to_be_visible()
    confirm(page, "Run")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in in a new tab").click()
    sign_in(opened.value, "deputy")
    expect(opened.value.get_by_text("You are signed in again")).to_be_visible()

    confirm(page, "Run")
    expect(page.get_by_role("dialog")).to_contain_text(
        "Nothing was done, because this browser is now signed in as"
    )
    assert bare.list("jobruns") == []
    expect(page.locator(".top .identity")).to_have_text("oidc:deputy@example.com")
    confirm(page, "Run")
    expect(region(page, "Parameters")).to_contain_text("typed with care")
    (started,) = bare.list("jobruns")
    assert started["spec"]["requestedBy"] == "oidc:deputy@example.com"

    button(page, "Stop").click()
    confirm(page, "Stop")
    bare.finished(started["metadata"]["name"])
    page.get_by_role("link", name="Runs").click()
    expect(page.locator("tbody tr")).to_contain_text("stopped by oidc:deputy@example.com")

    # Without a form, the page signs in again by itself, as the provider still knows the person.
    with page.expect_request("**/auth/callback*"):
        end_session(page.context)
    expect(page.locator("tbody tr")).to_contain_text("stopped by")


def test_two_links_that_are_opened_while_signed_out_both_lead_to_their_runs(bare, site):
    bare.apply(unplaced_job("report"), run("one", "report"), run("two", "report"))
    browser = site.new_browser()
    pages = {name: browser.new_page() for name in ("one", "two")}
    for name, page in pages.items():
        page.goto(f"{site.url}/#/run/{bare.name}/{name}")
        expect(page.get_by_label("Name")).to_be_visible()

    for name, page in pages.items():
        sign_in(page, "editor")
        expect(page.get_by_role("heading", level=1)).to_have_text(name)


def test_every_failed_sign_in_is_a_page_with_a_way_on(bare, site):
    bare.apply(unplaced_job("report"))
    for name, told in (
        ("root", "The name system:masters is refused"),
        ("overage", "only says where to find them"),
        ("hasgroups", "only says where to find them"),
        ("crowded", "You are in too many groups"),
    ):
        page = site.open_as(name, f"{site.url}/#/job/{bare.name}/report")
        expect(page.get_by_role("alert")).to_contain_text(told)
    page.get_by_role("link", name="Sign in again").click()
    sign_in(page, "editor")
    expect(page.get_by_role("heading", level=1)).to_have_text("report")

    page.goto(f"{site.url}/auth/callback?code=a&state=b")
    expect(page.get_by_role("alert")).to_contain_text("This sign-in has expired")
    page.goto(f"{site.start_without_provider().url}/auth/sign-in")
    expect(page.get_by_role("alert")).to_have_text(
        "The identity provider does not answer as it should."
        " If this goes on, an administrator finds the cause in the gateway's log."
    )
    expect(page.get_by_role("link", name="Sign in again")).to_be_visible()


def test_a_person_without_rights_is_told_what_to_ask_for(bare, site):
    page = site.open_as("stranger")
    expect(page.locator("main")).to_contain_text("--clusterrole rota-view --user 'oidc:stranger@example.com'")
    expect(page.locator("main")).not_to_contain_text("default")

    bind(bare, "granted", "User", "oidc:stranger@example.com", rule("list", "jobruns"))
    button(page, "Check again").click()
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.get_by_text(f"No Jobs in {bare.name}")).to_be_visible()
    expect(button(page, "Look in all namespaces")).to_have_count(0)
