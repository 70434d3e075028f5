"""Reads the generated pages with a Markdown parser, to see what a reader sees."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from generators.markdown import escaped, table
from rota.model.reasons import Reason
from rota.resources.crds import schema_of
from rota.resources.kinds import KINDS

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("reference.md", "reasons.md", "variables.md", "cli-options.md")


def parsed(markdown):
    return SyntaxTreeNode(MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown))


@cache
def page(name):
    return parsed((DOCS / name).read_text())


def nodes(tree, node_type):
    return [node for node in tree.walk() if node.type == node_type]


def text_of(tree):
    return "".join(node.content for node in tree.walk() if node.type in ("text", "code_inline"))


def anchor_of(heading):
    return "#" + re.sub(r"[^\w -]", "", text_of(heading).lower()).replace(" ", "-")


@cache
def rows_by_anchor(name):
    rows = defaultdict(list)
    for block in page(name).children:
        if block.type == "heading":
            anchor = anchor_of(block)
        for body in nodes(block, "tbody"):
            rows[anchor] += [row.children for row in body.children]
    return rows


@pytest.mark.parametrize("name", PAGES)
def test_every_row_is_in_a_table_and_has_all_its_cells(name):
    lines = (DOCS / name).read_text().splitlines()
    written_rows = [line for line in lines if line.startswith("| ")]
    assert len(nodes(page(name), "tr")) == len(written_rows)
    assert all(text_of(cell) for cell in nodes(page(name), "td"))


@pytest.mark.parametrize("name", PAGES)
def test_every_link_has_exactly_one_target(name):
    anchors = [anchor_of(heading) for heading in nodes(page(name), "heading")]
    for link in nodes(page(name), "link"):
        target = link.attrs["href"]
        assert anchors.count(target) == 1 or (DOCS / target).is_file(), target


def assert_describes(anchor, schema):
    rows = rows_by_anchor("reference.md")[anchor]
    assert [text_of(row[0]) for row in rows] == list(schema["properties"]), anchor
    for (_, type_cell, meaning), field in zip(rows, schema["properties"].values(), strict=True):
        description = " ".join(field["description"].replace("`", "").split())
        assert text_of(meaning).removeprefix("Required. ") == description
        inner = field.get("items", field)
        if "properties" in inner:
            (link,) = nodes(type_cell, "link")
            assert_describes(link.attrs["href"], inner)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_the_links_lead_to_the_whole_description_of_every_field(kind):
    assert_describes(f"#{kind.name.lower()}-spec", schema_of(kind.spec))
    assert_describes(f"#{kind.name.lower()}-status", schema_of(kind.status))


def test_every_reason_has_exactly_one_row():
    listed = [text_of(row[0]) for rows in rows_by_anchor("reasons.md").values() for row in rows]
    assert sorted(listed) == sorted(Reason)


def test_a_cell_shows_what_looks_like_markup_as_it_was_written():
    text = r"a | b, */5 * *, <name>, _BY_SHARD_, \*, ~~c~~, [d](e) and `f | *g*`"
    (cell,) = nodes(parsed(table(["Meaning"], [[escaped(text)]])), "td")
    assert text_of(cell) == text.replace("`", "")
