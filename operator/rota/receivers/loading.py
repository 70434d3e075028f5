"""Reads the installation's receivers file, without connecting to any receiver."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from rota.resources.errors import SpecError

from .amqp import AmqpReceiver
from .apprise_urls import AppriseReceiver
from .definitions import ReceiverDefinition
from .receiver import Receiver
from .webhook import WebhookReceiver

_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


def read_definitions(path: Path) -> dict[str, ReceiverDefinition]:
    """Returns the definitions by name. Raises ValueError with a one-line message that contains no secret or URL."""
    try:
        return {name: _validate(name, value) for name, value in _read(path).items()}
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


class _RepeatedKeyError(yaml.MarkedYAMLError):
    pass


class _UniqueKeyLoader(yaml.SafeLoader):
    """A YAML loader that rejects repeated keys.

    PyYAML keeps only the last, which would silently drop a receiver.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise _RepeatedKeyError(problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _read(path: Path) -> dict[str, object]:
    try:
        document = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except OSError as error:
        raise ValueError(error.strerror) from None
    except yaml.MarkedYAMLError as error:
        # Do not use the parser's own message, because it quotes the line, which may hold a secret.
        problem = "a key is repeated" if isinstance(error, _RepeatedKeyError) else "not valid YAML"
        mark = error.problem_mark
        raise ValueError(
            f"line {mark.line + 1}, column {mark.column + 1}: {problem}" if mark else problem
        ) from None
    except (yaml.YAMLError, ValueError):
        raise ValueError("not valid YAML in UTF-8") from None
    if document is None:
        return {}
    if not isinstance(document, dict):
        raise ValueError("must be a mapping from names to receivers")
    for position, name in enumerate(document, start=1):
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise ValueError(
                f"the name of receiver {position} must be letters, digits, '-', '_' and '.'"
                " (quote one that YAML reads as a number or a boolean)"
            )
    return document


def _validate(name: str, value: object) -> ReceiverDefinition:
    try:
        return ReceiverDefinition.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        # Name only two levels of the path. Below them come header names, which the user wrote and may be
        # secret.
        field = ".".join(map(str, (name, *problem["loc"][:2])))
        raise ValueError(f"{field}: {SpecError.first_of(error).cause}") from None


def build_receiver(definition: ReceiverDefinition) -> Receiver:
    namespaces, has_details = definition.namespaces, definition.details
    if definition.webhook:
        return WebhookReceiver(definition.webhook, namespaces, has_details=has_details)
    if definition.apprise:
        return AppriseReceiver(definition.apprise, namespaces, has_details=has_details)
    assert definition.amqp
    return AmqpReceiver(definition.amqp, namespaces, has_details=has_details)
