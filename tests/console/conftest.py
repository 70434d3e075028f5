"""Opens a real console, which talks to a real operator, in headless Chromium."""

import os
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from sandbox import netns
from sandbox.forward import forwarded
from tests.console.launch import EDITOR, Console, kubeconfig_of

PATIENCE_MILLISECONDS = 1000 * float(os.environ.get("TEST_PATIENCE_SECONDS", 90))


def launch_chromium(playwright, *arguments):
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium or google-chrome on the PATH")
    return playwright.chromium.launch(executable_path=path, args=arguments)


# Playwright holds this thread's event loop while it lives, so it must not outlast a module.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def rules():
    return EDITOR


@pytest.fixture
def console(space, rules, tmp_path):
    """Start a console that the browser reaches through a tunnel.

    Inside the sandbox's network, each new pod would make the browser abort its requests.
    """
    kubeconfig = kubeconfig_of(space, "on-call", rules, tmp_path / "kubeconfig")
    with closing(Console(kubeconfig, space.operator.url, "--port=0")) as started:
        inside = netns.of_process(started.process.pid)
        with forwarded(started.port, outside=netns.ORIGINAL, inside=inside) as port:
            started.link = started.link.replace(f":{started.port}/", f":{port}/")
            yield started


@pytest.fixture
def page(browser, console):
    """Open a page.

    A script error, a violation of the content security policy or a request to another host fails the test.
    """
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with closing(browser.new_context(timezone_id="Asia/Kolkata", reduced_motion="reduce")) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        opened, errors, urls = context.new_page(), [], []
        opened.on("pageerror", lambda error: errors.append(error.stack))
        opened.on("console", lambda line: "Failed to load resource" in line.text or errors.append(line.text))
        opened.on("request", lambda request: urls.append(request.url))
        opened.goto(console.link)
        opened.get_by_role("navigation", name="Main").get_by_role("link", name="Jobs").click()
        yield opened
    assert errors == []
    assert [url for url in urls if not url.startswith(console.address)] == []


@pytest.fixture
def visit(page, console):
    return lambda route: page.goto(f"{console.address}#/{route}")
