"""Every link leads to a file and a heading that exist, and the index leads to every page."""

import re
import subprocess
from collections import Counter
from functools import cache

import pytest

from tests.docs.pages import PAGES, ROOT, page_name, prose_of

# These mention the docs of other projects, or examples of links.
NOT_LINKS = ("tests/importers/test_argo_meaning.py", "tests/docs/")


@cache
def anchors_of(page):
    """Return the anchors that GitHub gives to the page's headings."""
    anchors = set()
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return anchors


def relative_links_of(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in link]


def resolves(link, source):
    path, _, anchor = link.partition("#")
    target = source.parent / path if path else source
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_links_of_a_page_resolve(page):
    assert [link for link in relative_links_of(page) if not resolves(link, page)] == []


def test_the_pages_that_the_source_and_the_chart_name_exist():
    pattern = r"docs/[A-Za-z-]+\.(md|yaml)(#[a-z0-9-]+)?"
    excluded = [f":!{path}" for path in ("docs", *NOT_LINKS)]
    found = subprocess.check_output(
        ["git", "grep", "-IoE", pattern, "--", ".", *excluded], cwd=ROOT, text=True
    )
    mentions = [line.split(":", 1) for line in found.splitlines()]
    assert mentions
    assert [(file, link) for file, link in mentions if not resolves(link, ROOT / "README.md")] == []


def test_the_index_lists_every_page():
    listed = {link.partition("#")[0] for link in relative_links_of(ROOT / "docs/README.md")}
    assert {page.name for page in ROOT.glob("docs/*.md")} - listed == {"README.md"}
