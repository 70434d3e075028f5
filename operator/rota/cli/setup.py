"""The `rota setup` commands, which only the chart's hooks and its CronJob run."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from rota.cli.common import fail

if TYPE_CHECKING:
    from rota.kube.api import Api

setup = typer.Typer(help="The steps of the chart's hooks.", no_args_is_help=True)

_WAIT_FOR_CERTIFICATE_SECONDS = 240


@setup.command()
def prepare(
    crds: bool = False,
    certificates: bool = False,
    external_database: str | None = None,
    empty_database: bool = False,
    receivers_file: Path | None = None,
    keys_file: Path | None = None,
) -> None:
    """Check that the release can be installed or upgraded, and write what its pods need."""
    from rota.setup import checks, secrets
    from rota.setup import crds as definitions

    async def steps(api: "Api", namespace: str) -> None:
        checks.check_files(receivers_file, keys_file)
        if not empty_database:
            await checks.check_database(
                api, namespace, external_database, os.environ.get("ROTA_DATABASE_URL", "")
            )
        kept = secrets.InstallationSecrets(api, namespace)
        if certificates:
            await kept.renew_certificates()
            await kept.publish_authority()
        if not external_database:
            await kept.ensure_database_login()
        if crds:
            await definitions.upgrade(api)

    _in_own_namespace(steps)


@setup.command()
def certificates(renew: bool = True) -> None:
    """Renew the certificates that are due, unless cert-manager does that, and publish their authority."""
    from rota.client.waiting import poll_until
    from rota.setup.secrets import InstallationSecrets

    async def steps(api: "Api", namespace: str) -> None:
        kept = InstallationSecrets(api, namespace)

        async def published() -> bool | None:
            return await kept.publish_authority() or None

        if renew:
            await kept.renew_certificates()
        await poll_until(
            published, timeout=_WAIT_FOR_CERTIFICATE_SECONDS, what="ca.crt in the Secret rota-tls"
        )

    _in_own_namespace(steps)


@setup.command()
def remove_crds() -> None:
    """Delete the CRDs, and with them every Job, schedule and run."""
    from rota.setup import crds

    _in_own_namespace(lambda api, _: crds.remove(api))


def _in_own_namespace(steps: Callable[["Api", str], Awaitable[None]]) -> None:
    import asyncio

    from rota.app.process_settings import SettingError
    from rota.client.errors import RotaError
    from rota.kube.api import Api, ApiError
    from rota.kube.connection import Access, Connection, NoClusterError

    async def connected() -> None:
        connection = await Connection.open(Access())
        async with connection.session:
            await steps(Api(connection), connection.namespace)

    try:
        asyncio.run(connected())
    except (ApiError, NoClusterError, RotaError, SettingError) as error:
        fail(str(error))
