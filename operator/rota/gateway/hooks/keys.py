"""Holds the installation's keys for signed requests, and follows the changes to their file."""

import asyncio
from pathlib import Path

import structlog
import yaml
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rota.app.process_settings import SettingError
from rota.receivers.namespaces import Namespaces, covers
from rota.resources.errors import SpecError

log = structlog.get_logger()

_POLL_SECONDS = 2


class _Key(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    secret: str = Field(min_length=1, repr=False)
    namespaces: Namespaces


_KEYS = TypeAdapter(dict[str, _Key])


class SigningKeys:
    def __init__(self, path: Path | None) -> None:
        """Reads the file. Raises SettingError if it is not valid."""
        self._path = path
        self._keys = _read(path) if path else {}

    def secret_for(self, name: str, namespace: str) -> str | None:
        key = self._keys.get(name)
        return key.secret if key and covers(key.namespaces, namespace) else None

    async def follow_file(self) -> None:
        complaint = None
        while self._path:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self._keys, complaint = await asyncio.to_thread(_read, self._path), None
            except SettingError as error:
                if complaint != (complaint := str(error)):
                    log.warning("The keys file is invalid, so the earlier keys stay", cause=complaint)


def _read(path: Path) -> dict[str, _Key]:
    try:
        return _KEYS.validate_python(yaml.safe_load(path.read_bytes()) or {})
    except OSError as error:
        cause = str(error.strerror)
    except yaml.YAMLError:
        # The parser's own message quotes the line, which may hold a secret.
        cause = "not valid YAML"
    except ValidationError as error:
        cause = str(SpecError.first_of(error))
    raise SettingError(f"ROTA_KEYS_FILE: {path}: {cause}")
