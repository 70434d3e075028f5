"""The YAML in the manual parses, and `rota validate` accepts each complete object."""

import re

import pytest
import yaml

from tests.docs.pages import CODE_BLOCK, PAGES, page_name
from tests.support.cli import Cli

HERE_DOCUMENT = re.compile(r"<<'?YAML'?\n(.*?)^YAML$", re.DOTALL | re.MULTILINE)


def yaml_examples_of(page):
    examples = []
    for language, code in CODE_BLOCK.findall(page.read_text()):
        if language == "yaml":
            examples.append(code)
        elif language == "sh":
            examples += HERE_DOCUMENT.findall(code.replace("$(openssl rand -hex 32)", "0" * 64))
    return examples


@pytest.mark.parametrize("page", list(filter(yaml_examples_of, PAGES)), ids=page_name)
def test_the_yaml_of_a_page_is_valid(page, tmp_path):
    rota = Cli(KUBECONFIG=str(tmp_path / "no-kubeconfig"))
    for example in yaml_examples_of(page):
        documents = [document for document in yaml.safe_load_all(example) if isinstance(document, dict)]
        if any(document.get("apiVersion", "").startswith("rota.dev/") for document in documents):
            rota("validate -f -", input=example)
