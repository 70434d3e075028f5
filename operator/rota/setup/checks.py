"""Refuses an upgrade that would break the installation or lose its history, before any replica is replaced."""

from pathlib import Path

from rota.app.process_settings import SettingError
from rota.gateway.hooks.keys import SigningKeys
from rota.kube.api import Api, Json, Resource
from rota.kube.lease import LEASES
from rota.model.custom_object import Name
from rota.receivers.loading import read_definitions
from rota.store.migrate import is_empty
from rota.store.session import DatabaseError

_DEPLOYMENTS, _CLAIMS = Resource("apps/v1", "deployments"), Resource("v1", "persistentvolumeclaims")
_BUILT_IN_CLAIM = "data-rota-postgresql-0"
_HOW_TO_MOVE = "Load a dump into it first, as docs/backup.md says, or set startWithEmptyDatabase=true"


def check_files(receivers: Path | None, keys: Path | None) -> None:
    """A file is absent if its Secret is created together with the release. Raises SettingError."""
    if receivers and receivers.exists():
        try:
            read_definitions(receivers)
        except ValueError as error:
            raise SettingError(str(error)) from None
    if keys and keys.exists():
        SigningKeys(keys)


async def check_database(api: Api, namespace: str, external_secret: str | None, url: str) -> None:
    """Raises SettingError if an installation that has worked is about to be moved to an empty database."""
    deployment = await api.get(_DEPLOYMENTS, Name(namespace, "rota"))
    if deployment is None or await api.get(LEASES, Name(namespace, "rota")) is None:
        return
    if external_secret is None:
        if await api.get(_CLAIMS, Name(namespace, _BUILT_IN_CLAIM)) is None:
            raise SettingError(
                "without externalDatabase, Rota would start on a new built-in database, and have no history. Name"
                " the database again, or set startWithEmptyDatabase=true"
            )
    elif external_secret not in _secrets_of(deployment["spec"]["template"]["spec"]):
        try:
            if await is_empty(url):
                raise SettingError(f"the database in the Secret {external_secret} is empty. {_HOW_TO_MOVE}")
        except DatabaseError as error:
            raise SettingError(
                f"the database in the Secret {external_secret} cannot be used: {error}"
            ) from None


def _secrets_of(pod: Json) -> set[str | None]:
    variables = (variable for container in pod["containers"] for variable in container.get("env", ()))
    in_variables = {
        variable.get("valueFrom", {}).get("secretKeyRef", {}).get("name") for variable in variables
    }
    return in_variables | {volume.get("secret", {}).get("secretName") for volume in pod.get("volumes", ())}
