"""The `rota gateway` command."""

from typing import Annotated

from rota.cli.common import EXIT_USAGE, OptionalText, Target, cluster_command, fail, option


@cluster_command
def gateway(
    target: Target,
    listen: Annotated[
        OptionalText,
        option(metavar="HOST:PORT", help="The HTTP port. Default: 127.0.0.1:8280. [ROTA_LISTEN]"),
    ] = None,
) -> None:
    """Serve JobTriggers, and the shared console if sign-in is configured. Its settings are ROTA_* variables."""
    from rota.app.process_settings import SettingError
    from rota.gateway import server
    from rota.gateway.settings import read_gateway_settings

    try:
        server.run(read_gateway_settings(listen), target)
    except SettingError as error:
        fail(str(error), EXIT_USAGE)
