"""Holds the installation's receivers, and follows the changes to their file."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path

import structlog

from rota.resources.values import JOB_DESTINATION, NotifyRule
from rota.telemetry import metrics

from .definitions import ReceiverDefinition
from .loading import build_receiver, read_definitions
from .receiver import Receiver

log = structlog.get_logger()

_POLL_SECONDS = 1


class Receivers(Mapping[str, Receiver]):
    def __init__(self, path: Path | None = None) -> None:
        """Reads the file. Raises ValueError if it is not valid."""
        self._path, self.file_is_valid = path, True
        self._definitions: dict[str, ReceiverDefinition] = {}
        self._receivers: dict[str, Receiver] = {}
        self._install(read_definitions(path) if path else {})

    def __getitem__(self, name: str) -> Receiver:
        return self._receivers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._receivers)

    def __len__(self) -> int:
        return len(self._receivers)

    @property
    def availability(self) -> dict[str, list[str]]:
        """The namespaces that each receiver serves, on which the Ready conditions depend."""
        return {name: definition.namespaces for name, definition in self._definitions.items()}

    def serving(self, namespace: str) -> list[str]:
        return [name for name, receiver in self._receivers.items() if receiver.serves(namespace)]

    def default_notify(self, namespace: str) -> tuple[NotifyRule, ...]:
        """Returns the rules for the namespace's Jobs and flows that have no `notify`."""
        return tuple(
            NotifyRule.model_construct(receiver=name, events=tuple(events))
            for name, definition in self._definitions.items()
            if (events := definition.default_events_in(namespace))
        )

    async def follow_file(self) -> None:
        """Applies each change once two reads agree on it, because an editor may empty the file before it writes."""
        previous: dict[str, ReceiverDefinition] | str | None = None
        complaint = None
        while self._path:
            await asyncio.sleep(_POLL_SECONDS)
            latest = await asyncio.to_thread(_definitions_or_error, self._path)
            if latest != previous:
                previous = latest
            elif isinstance(latest, str):
                metrics.RECEIVERS_FILE_INVALID.set(1)
                self.file_is_valid = False
                if latest != complaint:
                    log.warning("The receivers file is invalid, so the earlier receivers stay", cause=latest)
                complaint = latest
            else:
                complaint, self.file_is_valid = None, True
                metrics.RECEIVERS_FILE_INVALID.set(0)
                if latest != self._definitions:
                    replaced = self._install(latest)
                    log.info("Reloaded the receivers", receivers=list(latest))
                    await asyncio.gather(*(receiver.close() for receiver in replaced))

    async def close(self) -> None:
        await asyncio.gather(*(receiver.close() for receiver in self._receivers.values()))

    def _install(self, definitions: dict[str, ReceiverDefinition]) -> list[Receiver]:
        """Puts the definitions in force, and returns the receivers that they replace."""
        kept = {
            name: receiver
            for name, receiver in self._receivers.items()
            if definitions.get(name) == self._definitions[name]
        }
        replaced = [receiver for name, receiver in self._receivers.items() if name not in kept]
        self._receivers = {
            name: kept.get(name) or build_receiver(definition) for name, definition in definitions.items()
        }
        self._definitions = definitions
        metrics.initialize_receivers([*definitions, JOB_DESTINATION])
        return replaced


def _definitions_or_error(path: Path) -> dict[str, ReceiverDefinition] | str:
    try:
        return read_definitions(path)
    except ValueError as error:
        return str(error)
