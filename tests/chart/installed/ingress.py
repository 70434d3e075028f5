"""Publishes a release's gateway as an Ingress would: through nginx with TLS, beside a real OpenID provider."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from sandbox import netns
from sandbox.addresses import free_ports
from sandbox.forward import forwarded
from tests.console.conftest import PATIENCE_MILLISECONDS, launch_chromium
from tests.gateway.provider import installed, running_provider
from tests.support.objects import core
from tests.support.waiting import eventually

_HOST = "rota.example.com"
# The sizes of the buffers are ingress-nginx's defaults.
_CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    ssl_certificate {keys}/server.crt; ssl_certificate_key {keys}/server.key;
    proxy_buffer_size 4k; large_client_header_buffers 4 8k; proxy_http_version 1.1;
    proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto https;
    log_format upstreams $upstream_addr;
    upstream gateway {{ {pods} }}
    server {{ listen {port} ssl; access_log off; location / {{ proxy_pass http://127.0.0.1:{provider_port}; }} }}
    server {{
        listen {port} ssl; server_name {host}; access_log pods.log upstreams;
        location / {{ proxy_pass http://gateway; }}
    }}
}}
"""


@contextmanager
def published_gateway(release, directory, claims_by_user):
    """Upgrade the release to two gateway pods with sign-in, and yield a browser that reaches them."""
    if not shutil.which("nginx"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs nginx on the PATH")
    box, url = release.box, f"https://{_HOST}"
    keys = next(box.directory.rglob("ca.key")).parent
    with box.host_network():
        provider_directory = installed()
    (port,) = free_ports(1)
    issuer = f"https://{box.host_address}:{port}"
    pods = _install(release, url, issuer, (keys / "ca.crt").read_text())
    with ExitStack() as stack:
        provider = stack.enter_context(
            running_provider(provider_directory, f"{url}/auth/callback", claims_by_user, issuer)
        )
        upstreams = " ".join(f"server {pod['status']['podIP']}:8280;" for pod in pods)
        config = _CONFIG.format(
            keys=keys, pods=upstreams, port=port, provider_port=urlsplit(provider).port, host=_HOST
        )
        nginx = stack.enter_context(_running_nginx(directory, config))
        outside = stack.enter_context(
            forwarded(port, outside=netns.ORIGINAL, inside=netns.of_process(nginx.pid))
        )
        # The browser stays outside the sandbox's network, where each new pod would make it abort its requests.
        with box.host_network():
            chromium = launch_chromium(
                stack.enter_context(sync_playwright()),
                f"--host-resolver-rules=MAP * 127.0.0.1:{outside}",
                "--no-proxy-server",
            )
        browser = stack.enter_context(closing(chromium.new_context(ignore_https_errors=True)))
        browser.set_default_timeout(PATIENCE_MILLISECONDS)
        expect.set_options(timeout=PATIENCE_MILLISECONDS)
        yield SimpleNamespace(
            url=url,
            browser=browser,
            pods_that_answered=lambda: set((directory / "pods.log").read_text().split()) - {"-"},
        )


def _install(release, url, issuer, authority):
    secret = core("Secret", "provider", stringData={"sessionKey": "k" * 32, "clientSecret": "client-secret"})
    for body in (secret, core("ConfigMap", "provider", data={"ca.crt": authority})):
        release.kubectl("apply", "-f", "-", input=json.dumps(body))
    oidc = {"issuer": issuer, "clientId": "rota", "existingSecret": "provider", "caConfigMap": "provider"}
    release.install(gateway={"enabled": True, "url": url, "oidc": oidc})
    release.kubectl("rollout", "status", "deployment/rota-gateway")
    return [pod for pod in release.pods("gateway") if "deletionTimestamp" not in pod["metadata"]]


@contextmanager
def _running_nginx(directory, config):
    (directory / "nginx.conf").write_text(config)
    with subprocess.Popen(["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually((directory / "nginx.pid").exists)
            yield process
        finally:
            process.kill()
