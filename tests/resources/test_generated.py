"""The CRDs are what the models generate."""

from pathlib import Path

import pytest

from rota.resources.crds import schema_of
from rota.resources.generate import generated_files
from rota.resources.kinds import KINDS
from rota.resources.revision import REVISION

ROOT = Path(__file__).parents[2]


def fields(schema, path):
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field.get("items", field), f"{path}.{name}")


def test_no_generated_file_has_drifted():
    stale = [name for name, content in generated_files().items() if (ROOT / name).read_text() != content]
    assert stale == [], "run `make generate`"


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_every_field_is_described_and_every_list_and_string_has_a_maximum(kind):
    for path, field in fields(schema_of(kind.spec), "spec"):
        assert field.get("description"), path
        for part in (field, field.get("items", {})):
            if part.get("type") in ("array", "string"):
                assert part.keys() & {"maxItems", "maxLength", "enum"}, path


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_no_description_breaks_a_line_within_a_paragraph(kind):
    for model in (kind.spec, kind.status):
        for path, field in fields(schema_of(model), kind.name):
            for paragraph in field.get("description", "").split("\n\n"):
                assert paragraph == " ".join(paragraph.split()), path


def test_new_fields_come_with_a_new_revision_of_the_crds():
    """Without that, the CRDs of the last release would pass for current, and erase the new fields."""
    paths = [
        path
        for kind in KINDS
        for model in (kind.spec, kind.status)
        for path, _ in fields(schema_of(model), kind.name)
    ]
    assert (REVISION, len(paths)) == (2, 627), (
        "raise REVISION if a release has had this one, and update both numbers"
    )
