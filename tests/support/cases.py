"""Loads the small manifests in tests/cases, each of which says in a comment what should happen."""

from pathlib import Path

import yaml


def case(name):
    return list(yaml.safe_load_all((Path(__file__).parents[1] / "cases" / f"{name}.yaml").read_text()))
