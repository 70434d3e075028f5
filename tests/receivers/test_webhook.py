import asyncio
import base64
import hmac
import json
import time
import traceback

import pytest

from rota.receivers import DeliveryError
from rota.receivers.definitions import signing_key
from rota.receivers.webhook import signature_headers
from tests.support.proxies import proxy

KEY = bytes(range(32))
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def test_the_signature_matches_the_standard_webhooks_vector():
    headers = signature_headers(
        key=signing_key("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"),
        message_id="msg_p5jXN8AQM9LWM0D4loKWxJek",
        timestamp=1614265330,
        body=b'{"test": 2432232314}',
    )
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_a_signed_cloud_event_arrives(make_receiver, site, notification):
    receiver = make_receiver(
        webhook={"url": f"http://{site.address}/", "secret": SECRET, "headers": {"X-Team": "a"}}
    )
    before = int(time.time())

    await receiver.deliver(notification)

    (request,) = site.requests
    assert json.loads(request.body) == {
        "specversion": "1.0",
        "id": "n-1",
        "type": "dev.rota.job.failed",
        "source": "/apis/rota.dev/v1alpha1/namespaces/billing/jobs/report",
        "subject": "report-7",
        "time": "2027-01-04T02:30:00Z",
        "datacontenttype": "application/json",
        "data": {
            "event": "Failed",
            "namespace": "billing",
            "kind": "Job",
            "name": "report",
            **notification.data,
        },
    }
    headers = request.headers
    assert headers["Content-Type"] == "application/cloudevents+json; charset=utf-8"
    assert (headers["X-Team"], headers["webhook-id"]) == ("a", "n-1")
    assert before <= int(headers["webhook-timestamp"]) <= time.time()
    signed = f"n-1.{headers['webhook-timestamp']}.".encode() + request.body
    assert base64.b64decode(headers["webhook-signature"].removeprefix("v1,")) == hmac.digest(
        KEY, signed, "sha256"
    )


@pytest.mark.parametrize("status", [302, 307, 404, 500])
async def test_only_2xx_is_a_delivery_and_no_redirect_is_followed(make_receiver, site, notification, status):
    site.statuses["/"] = status
    receiver = make_receiver(webhook={"url": f"http://{site.address}/", "secret": SECRET})
    with pytest.raises(DeliveryError, match=f"HTTP {status}"):
        await receiver.deliver(notification)
    assert len(site.requests) == 1


@pytest.mark.parametrize("fault", ["Connection refused", "TLS failed"])
async def test_a_failure_names_its_cause_and_not_the_url(
    make_receiver, site, refusing_address, notification, fault
):
    base = f"https://{site.address}" if fault == "TLS failed" else f"http://{refusing_address}"
    receiver = make_receiver(webhook={"url": f"{base}/hunter2", "secret": SECRET})
    with pytest.raises(DeliveryError, match=fault) as raised:
        await receiver.deliver(notification)
    shown = "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in shown
    assert "127.0.0.1" not in shown


async def test_a_hung_webhook_times_out_and_works_again(make_receiver, site, notification):
    receiver = make_receiver(webhook={"url": f"http://{site.address}/hang", "secret": SECRET})
    receiver.timeout = 0.1
    with pytest.raises(DeliveryError, match="no answer within"):
        await receiver.deliver(notification)
    site.wake.set()
    receiver.timeout = 10
    await receiver.deliver(notification)


async def test_closing_fails_a_delivery_under_way(make_receiver, site, notification):
    receiver = make_receiver(webhook={"url": f"http://{site.address}/hang", "secret": SECRET})
    delivery = asyncio.create_task(receiver.deliver(notification))
    await asyncio.sleep(0)
    await receiver.close()
    with pytest.raises(DeliveryError, match="closed"):
        await delivery


async def test_a_webhook_goes_through_the_proxy(make_receiver, site, notification, monkeypatch):
    url = f"http://hooks.invalid:{site.address.rpartition(':')[2]}/"
    with proxy("http") as (proxy_url, hosts):
        monkeypatch.setenv("http_proxy", proxy_url)
        await make_receiver(webhook={"url": url, "secret": SECRET}).deliver(notification)

    assert (hosts, len(site.requests)) == (["hooks.invalid"], 1)
