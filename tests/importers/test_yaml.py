import json
import random

import pytest
import yaml

from rota.importers import read_yaml, write_yaml
from rota.resources.errors import SpecError

TEXT = [
    "22:00",
    "1:30:00",
    "2027-01-04",
    "2027-01-04T02:30:00Z",
    "=",
    "1.2.3",
    "_1",
    ".8_",
    "0x",
    "nO",
    "1e999",
]
RETYPED = {
    "no": False, "y": True, "N": False, "On": True, "~": None, "010": 8, "0o10": 8, "08": 8,
    "0x1F": 31, "1_000": 1000, "1e3": 1000, "1.0": 1, "1.10": 1.1, "-.5": -0.5,
}  # fmt: skip


@pytest.mark.parametrize(("word", "value"), [*zip(TEXT, TEXT, strict=True), *RETYPED.items()])
def test_a_plain_word_means_what_it_means_to_kubectl(word, value):
    (document,) = read_yaml(f"plain: {word}\nquoted: '{word}'\ntagged: !!str {word}")
    assert document == {"plain": value, "quoted": word, "tagged": word}
    assert type(document["plain"]) is type(value)


def test_keys_become_strings():
    assert read_yaml("{N: a, 80: b, 'y': c}") == [{"false": "a", "80": "b", "y": "c"}]


def test_anchors_merges_and_repeated_keys():
    text = "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], z: 3, z: 4, '<<': 5}"
    assert read_yaml(text)[0]["c"] == {"x": 1, "w": 2, "z": 4, "<<": 5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows_and_empty_documents(encoding):
    text = "---\r\n# nothing\r\n---\r\na: |\r\n  żółć\r\n---\r\n"
    assert read_yaml(text.encode(encoding)) == [{"a": "żółć\n"}]


def test_json_objects_in_a_row():
    documents = [{"a": "\N{ROCKET}", "b": [1.5, None]}, {"c": "no"}]
    assert read_yaml("\n".join(json.dumps(document, indent="\t") for document in documents)) == documents


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"a: 1\nb: [", "line 3: not valid YAML"),
        (b"a: 1\nschedule: */5 * * * *", "line 2: not valid YAML"),
        (b"name: {{ .Release.Name }}", "line 1: .* Helm template"),
        (b"a: &a [*a]", "no finished anchor"),
        (b"a: !!python/name:os.getcwd ''", "the tag .* is not supported"),
        (b"a: .inf", "quote it"),
        (b"<<: 1", "takes a mapping"),
        (b"a: \xe9", "UTF-8"),
        (b"a: \x07b", "control characters"),
        (b'{"a": "\\ud800"}', "not valid YAML"),
    ],
)
def test_a_fault_is_explained(data, complaint):
    with pytest.raises(SpecError, match=complaint):
        read_yaml(data)


def test_written_text_reads_back_the_same_in_both_dialects():
    rng = random.Random(1)
    pieces = [*TEXT, *RETYPED, *" \n\r\t#:-'\"\\\x00\x85\u2028\ufeffż\N{ROCKET}", "---", "<<", ".nan"]
    texts = pieces + ["".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(2000)]
    objects = [{text: [text, 1e-07, 3]} for text in texts]
    written = write_yaml(objects)
    assert read_yaml(written) == objects
    assert list(yaml.load_all(written, yaml.CSafeLoader)) == objects


def test_output_is_for_people():
    shared = {"script": "one\ntwo\n"}
    assert write_yaml([{"z": shared, "a": shared, "codes": [1, 2]}]) == (
        "z:\n  script: |\n    one\n    two\na:\n  script: |\n    one\n    two\ncodes: [1, 2]\n"
    )
