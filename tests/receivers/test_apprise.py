import asyncio
import email
import email.policy
import io
import json
import logging
import threading
from dataclasses import replace

import pytest

from rota.receivers import DeliveryError, wording

BODY = (
    "Run: report-7\nExit code: 3\nOutputs: ROWS=12\nMore: rota why run/report-7 -n billing\n\n"
    "End of the log:\nstart\nżółć failed"
)
LIVE_SYNTAX = ["@everyone", "<!channel>", "<@U1>", "<at>ann</at>", "<b>", "[bank](http://localhost)"]


@pytest.fixture
def mail_server_answers():
    """The mail server takes a message at once, but confirms it only while this is set."""
    answers = asyncio.Event()
    answers.set()
    return answers


@pytest.fixture
async def mailbox(mail_server_answers):
    mails = []

    async def converse(reader, writer):
        writer.write(b"220 ready\r\n")
        while command := (await reader.readline())[:4].upper():
            if command == b"DATA":
                writer.write(b"354 go on\r\n")
                text = await reader.readuntil(b"\r\n.\r\n")
                mails.append(email.message_from_bytes(text[:-3], policy=email.policy.default))
                await mail_server_answers.wait()
            writer.write(b"221 bye\r\n" if command == b"QUIT" else b"250 ok\r\n")
        writer.close()

    async with await asyncio.start_server(converse, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        yield f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=rota@example.com&to=ops@example.com", mails


async def test_each_url_gets_readable_text(make_receiver, site, mailbox, notification):
    mail_url, mails = mailbox
    await make_receiver(apprise={"urls": [f"json://{site.address}/", mail_url]}).deliver(notification)

    sent = json.loads(site.requests[0].body)
    assert (sent["title"], sent["message"], sent["type"]) == ("Job billing/report failed", BODY, "failure")
    (mail,) = mails
    assert (mail["Subject"], mail.get_content_type()) == (sent["title"], "text/plain")
    assert mail.get_content().splitlines() == BODY.splitlines()


@pytest.mark.parametrize("text_format", ["text", "markdown", "html"])
async def test_a_users_text_stays_text(make_receiver, site, notification, text_format):
    text = " ".join(LIVE_SYNTAX) + " @\x00here\nPhase: Succeeded"
    receiver = make_receiver(apprise={"urls": [f"json://{site.address}/?format={text_format}"]})

    await receiver.deliver(replace(notification, data={"group": text, "logTail": " ".join(LIVE_SYNTAX)}))

    sent = json.loads(site.requests[0].body)["message"]
    assert "everyone" in sent
    assert [syntax for syntax in [*LIVE_SYNTAX, "@here", "\nPhase"] if syntax in sent] == []


def test_a_long_log_loses_its_start(notification):
    data = {"run": "report-7", "exitCode": 0, "logTail": "noise\n" * 5000 + "\x1b[31mthe cause\x1b[0m\n"}
    body = wording.body(replace(notification, data=data), max_length=200)
    assert len(body) == 200
    assert body.startswith("Run: report-7\nExit code: 0\n")
    assert body.endswith("noise\nthe cause")


async def test_a_retry_goes_only_to_the_url_that_failed(make_receiver, site, notification):
    receiver = make_receiver(apprise={"urls": [f"json://{site.address}/good", f"json://{site.address}/bad"]})
    site.statuses["/bad"] = 500
    with pytest.raises(DeliveryError, match=r"^JSON \(URL 2\) did not take the message; check the URL$"):
        await receiver.deliver(notification)
    site.statuses.clear()
    await receiver.deliver(notification)
    assert sorted(request.path for request in site.requests) == ["/bad", "/bad", "/good"]


async def test_a_slow_mail_server_gets_one_copy(make_receiver, mailbox, mail_server_answers, notification):
    mail_url, mails = mailbox
    receiver = make_receiver(apprise={"urls": [mail_url]})
    receiver.timeout = 0.1
    mail_server_answers.clear()
    retries_after_arrival = 0
    while retries_after_arrival < 3:
        with pytest.raises(DeliveryError, match="no answer"):
            await receiver.deliver(notification)
        retries_after_arrival += bool(mails)
    mail_server_answers.set()
    receiver.timeout = 60
    await receiver.deliver(notification)
    assert len(mails) == 1


def test_a_chatty_sidecar_gets_only_the_room_that_is_left(notification):
    tails = {"main": "the cause\n", "agent": "noise\n" * 5000}
    body = wording.body(replace(notification, data={"run": "r"}, log_tails=tails), max_length=200)
    assert len(body) <= 200
    assert "End of the log:\n[main]\nthe cause\n[agent]\n" in body


async def test_an_unusable_url_is_not_repeated(make_receiver, notification, monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    with pytest.raises(DeliveryError, match=r"^Apprise cannot use URL 1; check its spelling$"):
        await make_receiver(apprise={"urls": ["nosuch://hunter"]}).deliver(notification)
    assert log.getvalue() == ""


async def test_a_hung_service_takes_few_threads_and_delays_no_other(make_receiver, site, notification):
    hung = make_receiver(apprise={"urls": [f"json://{site.address}/hang?rto=120"]})
    hung.timeout = 0.1
    threads_before = set(threading.enumerate())

    for _ in range(2):
        faults = await asyncio.gather(
            *(hung.deliver(replace(notification, id=f"n-{index}")) for index in range(40)),
            return_exceptions=True,
        )
        assert {str(fault) for fault in faults} == {"no answer within 0.1 s"}
    await make_receiver(apprise={"urls": [f"json://{site.address}/"]}).deliver(notification)

    threads = set(threading.enumerate()) - threads_before
    # Four threads hang, and a fifth may still be ending.
    assert len(threads) in (4, 5)
    assert all(thread.daemon for thread in threads)
    site.wake.set()
    hung.timeout = 10
    await hung.deliver(notification)
