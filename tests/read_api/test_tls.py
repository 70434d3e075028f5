"""Tests an operator that has a certificate: its two ports, its clients, and a change of the certificate."""

import json
import ssl
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from rota.setup.issuing import Identity, current_authority, current_server
from tests.monitoring.inbox import SECRET
from tests.read_api.callers import EVERYTHING, HISTORY, account, ask, kubeconfig
from tests.support.cli import Cli
from tests.support.objects import run, unplaced_job
from tests.support.tls import with_tls, write_certificate
from tests.support.waiting import eventually


def plain_url(operator):
    listening = operator.wait_for("Listening")
    return f"http://{listening['host']}:{listening['plain_port']}"


def test_the_plain_port_takes_no_kubernetes_token_and_the_cli_sends_it_none(bare, tmp_path):
    operator = bare.start_operator(**with_tls(tmp_path, bare.box.host_address))
    token, plain = account(bare, "person", EVERYTHING), plain_url(operator)

    for path in (f"/api/v1/namespaces/{bare.name}/runs", "/metrics"):
        status, body = ask(plain + path, token)
        assert status == 403
        assert "takes no Kubernetes token" in body["message"]
    assert ask(f"{plain}/api/v1/scheduler", None)[1]["leading"]
    rota = Cli(KUBECONFIG=kubeconfig(bare, tmp_path / "config", {"token": token}), ROTA_SERVER=plain)
    expected = "takes no Kubernetes token" if "127.0.0.1" in plain else "plain port, which gets no token"
    assert expected in rota("history", exits=1).stderr


def test_clients_verify_the_certificate_and_both_sides_follow_a_new_one(bare, tmp_path):
    operator = bare.start_operator(**with_tls(tmp_path))
    authority, server = tmp_path / "tls/ca.crt", operator.url.replace("127.0.0.1", "localhost")
    config = kubeconfig(bare, tmp_path / "config", {"token": account(bare, "person", EVERYTHING)})
    trusting = Cli(KUBECONFIG=config, ROTA_SERVER=server, ROTA_CA_FILE=str(authority))

    assert "set ROTA_CA_FILE" in Cli(KUBECONFIG=config, ROTA_SERVER=server)("history", exits=1).stderr
    assert trusting.json("history") == {"items": []}

    earlier = ssl.create_default_context(cafile=authority)
    write_certificate(tmp_path / "tls")
    eventually(lambda: trusting("history", exits=None).exit_code == 0)
    with pytest.raises(urllib.error.URLError, match="CERTIFICATE_VERIFY_FAILED"):
        urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=earlier)
        ).open(server)
    bare.apply(unplaced_job("work"), run("once", "work"))
    assert bare.pod_of("once")["metadata"]["annotations"]["rota.dev/ca"] == authority.read_text()


def test_doctor_names_a_certificate_that_is_not_being_renewed(bare, tmp_path):
    operator = bare.start_operator(**with_tls(tmp_path, made=datetime.now(UTC) - timedelta(days=362)))
    rota = Cli(
        KUBECONFIG=kubeconfig(bare, tmp_path / "config", {"token": account(bare, "person", EVERYTHING)}),
        ROTA_SERVER=operator.url.replace("127.0.0.1", "localhost"),
        ROTA_CA_FILE=str(tmp_path / "tls/ca.crt"),
    )
    assert "CronJob rota-certificates" in rota("doctor", exits=1).stdout


def test_over_twenty_years_of_renewals_a_client_from_the_month_before_always_trusts_the_server():
    now, authority, server, trusted, serials = datetime(2027, 1, 1, tzinfo=UTC), None, None, None, set()
    for _ in range(240):
        authority = current_authority(authority and Identity.from_files(authority.as_files()), now)
        server = current_server(server, ["rota"], authority, now)
        assert server.certificate.not_valid_after_utc > now + timedelta(days=60)
        (issuer,) = (one for one in trusted or server.trusted if one.subject == server.certificate.issuer)
        assert issuer.not_valid_after_utc > now
        trusted, now = server.trusted, now + timedelta(days=30)
        serials.add(server.certificate.serial_number)
    assert 20 < len(serials) < 40
    assert len(trusted) <= 2


def test_metrics_name_nothing_without_a_token_that_may_get_them(bare, tmp_path):
    receiver = {"webhook": {"url": "http://127.0.0.1:9/", "secret": SECRET}, "namespaces": ["*"]}
    (tmp_path / "receivers").write_text(json.dumps({"pager": receiver}))
    operator = bare.start_operator(receivers_file=tmp_path / "receivers")
    bare.apply(unplaced_job("payroll"), unplaced_job("typo", timeZone="Nowhere"))
    names = (bare.name, "payroll", "typo", "pager")
    eventually(lambda: all(name in operator.scrape() for name in names))

    anonymous = operator.fetch("/metrics")
    assert [name for name in names if name in anonymous] == []
    assert 'rota_resources{kind="Job"} 2' in anonymous
    assert ask(f"{operator.url}/metrics", account(bare, "tenant", EVERYTHING))[0] == 403
    assert ask(f"{operator.url}/metrics", "false")[0] == 401


def test_a_flood_of_false_tokens_through_a_proxy_locks_nobody_out(space):
    """The flood comes from the same address as the readers, as it does through the API server."""
    url, done = f"{space.operator.url}/api/v1/namespaces/{space.name}/runs", Event()
    tokens = [account(space, f"reader-{number}", HISTORY) for number in range(3)]
    header, claims, _ = tokens[0].split(".")
    statuses = set()

    def flood(number):
        while not done.is_set():
            statuses.add(ask(url, f"{header}.{claims}.{number}", headers={"X-Forwarded-For": "10.0.0.1"})[0])

    with ThreadPoolExecutor(60) as pool:
        try:
            for number in range(60):
                pool.submit(flood, number)
            eventually(lambda: 429 in statuses)
            beside_the_flood = [
                ask(url, token, headers={"X-Forwarded-For": "10.0.0.1"})[0] for token in tokens
            ]
            # Only a review can judge a token of another kind. It gets one, which a 401 shows and a 429 would not.
            elsewhere = [
                ask(url, f"opaque-{n}", headers={"X-Forwarded-For": "10.0.0.1, 10.0.0.2"})[0]
                for n in range(5)
            ]
        finally:
            done.set()
    assert beside_the_flood == [200] * 3
    assert elsewhere == [401] * 5
