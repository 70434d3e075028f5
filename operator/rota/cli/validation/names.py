"""Checks names, labels and fields with a fixed set of values, by Kubernetes' rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rota.client.errors import did_you_mean
from rota.resources.errors import SpecError

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PART_OF_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_LONGEST_SUBDOMAIN = 253
_LABEL_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"


def check_dns_label(field: str, name: str) -> Iterator[SpecError]:
    if not _DNS_LABEL.fullmatch(name):
        rule = "at most 63 lower-case letters, digits and '-', with a letter or digit at each end"
        yield SpecError(field, f"must be {rule}")


def is_subdomain(name: str) -> bool:
    return len(name) <= _LONGEST_SUBDOMAIN and all(map(_PART_OF_SUBDOMAIN.fullmatch, name.split(".")))


def check_key(field: str, key: str) -> Iterator[SpecError]:
    prefix, slash, name = key.rpartition("/")
    if not _LABEL_VALUE.fullmatch(name) or (slash and not is_subdomain(prefix)):
        yield SpecError(field, f"the key must be {_LABEL_RULE}; a domain and '/' may come before it")


def check_labels(field: str, labels: Mapping[str, str]) -> Iterator[SpecError]:
    for key, value in labels.items():
        yield from check_key(f"{field}.{key}", key)
        if value and not _LABEL_VALUE.fullmatch(value):
            yield SpecError(f"{field}.{key}", f"must be {_LABEL_RULE}")


def check_metadata(metadata: Mapping[str, Any]) -> Iterator[SpecError]:
    yield from check_labels("metadata.labels", metadata.get("labels", {}))
    for key in metadata.get("annotations", ()):
        yield from check_key(f"metadata.annotations.{key}", key.lower())


def check_choice(field: str, value: str | None, choices: Sequence[str]) -> Iterator[SpecError]:
    """Checks a field for which an empty value means the default."""
    if value and value not in choices:
        same_letters = [choice for choice in choices if choice.lower() == value.lower()]
        hint = did_you_mean(same_letters[0] if same_letters else value, choices)
        yield SpecError(field, f"must be one of {', '.join(choices)}{hint}")
