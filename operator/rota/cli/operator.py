"""The `rota operator` command."""

import gc
from typing import Annotated, Any

import typer


def _setting(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


OptionalText = str | None


def operator(
    invocation: typer.Context,
    database_url: Annotated[
        OptionalText, _setting("URL", "PostgreSQL, as a libpq URL, key=value pairs, or file:PATH.")
    ] = None,
    dump_before_upgrade: Annotated[
        OptionalText, _setting("BOOL", "Migrate only after the chart's backup pod's dump. Default: false.")
    ] = None,
    namespace: Annotated[
        OptionalText, _setting("NAME", "The namespace of the Lease. Default: the pod's own, else default.")
    ] = None,
    watch_namespaces: Annotated[
        OptionalText, _setting("A,B", "The namespaces to serve. Default: all.")
    ] = None,
    listen: Annotated[OptionalText, _setting("HOST:PORT", "The HTTP port. Default: 127.0.0.1:8180.")] = None,
    tls_directory: Annotated[
        OptionalText, _setting("DIRECTORY", "With tls.crt, tls.key and ca.crt here, --listen serves TLS.")
    ] = None,
    plain_listen: Annotated[
        OptionalText, _setting("HOST:PORT", "The plain port beside the TLS port. Default: 127.0.0.1:8181.")
    ] = None,
    tls_url: Annotated[
        OptionalText, _setting("URL", "Where pods reach the TLS port. Default: from --listen.")
    ] = None,
    report_url: Annotated[
        OptionalText, _setting("URL", "The whole URL that pods report to. Default: from --listen.")
    ] = None,
    gateway_url: Annotated[
        OptionalText, _setting("URL", "Where people reach the gateway, for links. Default: no links.")
    ] = None,
    max_running: Annotated[
        OptionalText, _setting("N", "The most runs in progress over all Jobs. Default: no limit.")
    ] = None,
    lease_duration: Annotated[
        OptionalText, _setting("DURATION", "How long to wait for an unresponsive leader. Default: 5s.")
    ] = None,
    pod_linger: Annotated[
        OptionalText, _setting("DURATION", "Keep a finished pod at least this long. Default: 1m.")
    ] = None,
    max_finished_pods: Annotated[
        OptionalText, _setting("N", "The most finished pods over all Jobs. Default: 2000.")
    ] = None,
    max_log_storage: Annotated[
        OptionalText, _setting("SIZE", "The most that logs and messages take, as in 5Gi. Default: no limit.")
    ] = None,
    max_run_storage: Annotated[
        OptionalText, _setting("SIZE", "The most that the history of runs takes. Default: no limit.")
    ] = None,
    max_cache_per_namespace: Annotated[
        OptionalText, _setting("SIZE", "The most memory for one namespace's objects. Default: 128Mi.")
    ] = None,
    gate_image: Annotated[
        OptionalText, _setting("IMAGE", "An image with /rota-gate, such as Rota's. Default: no prestart.")
    ] = None,
    max_held_pods: Annotated[
        OptionalText, _setting("N", "The most prestarted pods that one namespace holds. Default: 100.")
    ] = None,
    receivers_file: Annotated[
        OptionalText, _setting("FILE", "The receivers of notifications, as YAML.")
    ] = None,
    admission_policy: Annotated[
        OptionalText,
        _setting("BOOL", "true if the chart's admission policies are installed. Default: false."),
    ] = None,
    admission_exemptions: Annotated[
        OptionalText,
        _setting("BOOL", "true if those policies let some users name others. Default: false."),
    ] = None,
    per_job_metrics: Annotated[
        OptionalText, _setting("BOOL", "false leaves only totals. Default: true.")
    ] = None,
    metrics_objects_per_namespace: Annotated[
        OptionalText, _setting("N", "The most Jobs of one namespace that have series. Default: 1000.")
    ] = None,
    log_level: Annotated[
        OptionalText, _setting("LEVEL", "debug, info, warning or error. Default: info.")
    ] = None,
    log_format: Annotated[OptionalText, _setting("FORMAT", "json or text. Default: json.")] = None,
    kubeconfig: Annotated[
        OptionalText, _setting("FILE", "Default: KUBECONFIG, else the pod that it runs in.")
    ] = None,
    context: Annotated[
        OptionalText, _setting("NAME", "The kubeconfig's context. Default: its current one.")
    ] = None,
) -> None:
    """Run the operator. Each setting is also a variable, as ROTA_DATABASE_URL is for --database-url."""
    # The imports, and then the cache of cluster objects, create many long-lived objects. Collect garbage less
    # often, because a full collection would delay a launch.
    gc.set_threshold(50_000, 20, 100)
    from rota.app import operator as process
    from rota.app.process_settings import SettingError
    from rota.app.settings import read_settings
    from rota.kube.connection import Access

    flags = {
        name: value for name, value in invocation.params.items() if name not in ("kubeconfig", "context")
    }
    try:
        process.run(read_settings(flags), Access(kubeconfig, context))
    except SettingError as error:
        typer.echo(f"rota: {error}", err=True)
        raise typer.Exit(2) from None
