"""Writes manifests that kubectl and PyYAML both read back unchanged."""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from rota.importers.yaml_scalars import read_plain

# YAML treats these characters as line ends, and keeps them only when they are escaped.
_RARE_LINE_ENDS = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    must_quote = read_plain(text) != text or _RARE_LINE_ENDS.search(text)
    style = '"' if must_quote else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _represent_list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    all_numbers = all(isinstance(item, int) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=all_numbers)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(list, _represent_list)


def write_yaml(objects: Iterable[Mapping[str, Any]]) -> str:
    """Returns YAML with one document for each object. Keys keep their order."""
    return yaml.dump_all(
        map(dict, objects), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )
