"""The settings that the operator and the gateway both have."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


class SettingError(Exception):
    """The process cannot start. The message is one line, written for the person who started it."""


class Address(NamedTuple):
    host: str
    port: int


def _parse_address(text: str) -> Address:
    host, colon, port = text.strip().rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:8180, or :8180 for all interfaces")
    return Address(host.strip("[]"), int(port))


def _check_namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise ValueError(f'"{text}" is not the name of a namespace')
    return text


Namespace = Annotated[str, AfterValidator(_check_namespace)]
ADDRESS = PlainValidator(_parse_address)
_ANY_CASE = BeforeValidator(lambda text: text.strip().lower())
_SPLIT_LIST = BeforeValidator(lambda text: tuple(dict.fromkeys(text.replace(",", " ").split())))


class ProcessSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ROTA_", env_ignore_empty=True, str_strip_whitespace=True)

    listen: Annotated[Address, NoDecode, ADDRESS] = Field(Address("127.0.0.1", 8180), validate_default=False)
    watch_namespaces: Annotated[tuple[Namespace, ...], NoDecode, _SPLIT_LIST] = Field(
        (), validate_default=False
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"
    log_format: Annotated[Literal["json", "text"], _ANY_CASE] = "json"
