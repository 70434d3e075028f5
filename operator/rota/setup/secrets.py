"""Keeps the installation's certificates and the operator's database password in Secrets, and publishes the CA."""

import base64
import secrets
from datetime import UTC, datetime
from urllib.parse import quote

import typer

from rota.kube.api import Api, Json, Resource
from rota.model.custom_object import Name
from rota.setup import issuing
from rota.setup.issuing import Identity

_SECRETS, _CONFIG_MAPS = Resource("v1", "secrets"), Resource("v1", "configmaps")
_AUTHORITY = "rota-ca"
_SERVICES_BY_SECRET = {"rota-tls": "rota", "rota-postgresql-tls": "rota-postgresql"}
_LOGIN = "rota-postgresql-operator"
_LABELS = {"app.kubernetes.io/name": "rota", "app.kubernetes.io/component": "setup"}


class InstallationSecrets:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace

    async def renew_certificates(self) -> None:
        now = datetime.now(UTC)
        authority = issuing.current_authority(Identity.from_files(await self._read(_AUTHORITY)), now)
        await self._write(_AUTHORITY, authority.as_files())
        for secret, service in _SERVICES_BY_SECRET.items():
            suffixes = (
                "",
                f".{self._namespace}",
                f".{self._namespace}.svc",
                f".{self._namespace}.svc.cluster.local",
            )
            hosts = [*(service + suffix for suffix in suffixes), "localhost"]
            known = Identity.from_files(await self._read(secret))
            await self._write(secret, issuing.current_server(known, hosts, authority, now).as_files())

    async def publish_authority(self) -> bool:
        """Returns False if the operator has no certificate yet."""
        if authority := (await self._read("rota-tls")).get("ca.crt"):
            await self._put(_CONFIG_MAPS, _AUTHORITY, {"ca.crt": authority})
        return bool(authority)

    async def ensure_database_login(self) -> None:
        password = (await self._read(_LOGIN)).get("password") or secrets.token_hex(24)
        uri = f"postgresql://rota_operator:{quote(password, safe='')}@rota-postgresql/rota"
        await self._write(_LOGIN, {"password": password, "uri": uri})

    async def _read(self, name: str) -> dict[str, str]:
        secret = await self._api.get(_SECRETS, Name(self._namespace, name)) or {}
        return {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}

    async def _write(self, name: str, files: dict[str, str]) -> None:
        await self._put(
            _SECRETS, name, {key: base64.b64encode(text.encode()).decode() for key, text in files.items()}
        )

    async def _put(self, resource: Resource, name: str, data: Json) -> None:
        full_name = Name(self._namespace, name)
        if (known := await self._api.get(resource, full_name)) is None:
            await self._api.create(
                resource, {"metadata": {**full_name._asdict(), "labels": _LABELS}, "data": data}
            )
        elif known.get("data") != data:
            await self._api.request("PUT", resource.path(full_name), known | {"data": data})
        else:
            return
        typer.echo(f"Wrote {resource.plural}/{name}")
