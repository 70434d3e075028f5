"""Tests that a flood of tokens causes few reviews, and locks out no pod and no reader."""

import base64
import http.client
import json
import secrets
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from tests.cluster.test_logs_and_reports import post, token_of
from tests.read_api.callers import HISTORY, account, ask
from tests.support.objects import run, unplaced_job
from tests.support.waiting import eventually

CREATED = 'rota_api_requests_total{code="201",method="POST"}'
REPORT = "/api/v1/report"


def forged(token, **pod):
    """Return a function that makes tokens with the claims of this one, but with a wrong signature."""
    header, payload, _ = token.split(".")
    claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    claims["kubernetes.io"]["pod"] |= pod
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return lambda: f"{header}.{payload}.{secrets.token_urlsafe(256)}"


@contextmanager
def flood(url, method, path, make_token, *, source, connections=80):
    """Send requests from a loopback address until the block ends. Yield the count of each kind of answer."""
    answers, done = Counter(), threading.Event()

    def send():
        address = urlsplit(url).netloc
        with closing(http.client.HTTPConnection(address, source_address=(source, 0))) as connection:
            while not done.is_set():
                connection.request(method, path, headers={"Authorization": f"Bearer {make_token()}"})
                response = connection.getresponse()
                response.read()
                answers[response.status, response.getheader("Retry-After")] += 1

    threads = [threading.Thread(target=send) for _ in range(connections)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: answers.total() >= 500)
        yield answers
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_a_flood_of_tokens_causes_few_reviews_and_locks_nobody_out(bare):
    operator = bare.start_operator(host="127.0.0.1")
    bare.apply(unplaced_job("work", concurrency={"limit": 2}), run("a", "work"), run("b", "work"))
    first, second = (token_of(bare, bare.pod_of(name)) for name in "ab")
    reader, jobs = account(bare, "reader", HISTORY), f"/api/v1/namespaces/{bare.name}/jobs"
    outsider = account(bare, "outsider")
    eventually(lambda: all(attempt["pod_uid"] for attempt in bare.db.attempts()))

    def reviews_per_second(method, path, make_token, source, still_works):
        before, began = operator.metric(CREATED), time.monotonic()
        with flood(operator.url, method, path, make_token, source=source) as answers:
            assert still_works()
        reviews, seconds = operator.metric(CREATED) - before, time.monotonic() - began
        print(f"{answers}: {reviews} reviews in {seconds:.1f} s")
        assert reviews >= answers.total() - answers[429, "1"] > 0
        assert (429, "1") in answers
        assert answers.keys() <= {(401, None), (403, None), (429, "1")}
        # The allowance covers the first review of each share, those of `still_works`, and Events.
        return (reviews - 10) / seconds

    def accepts(token):
        return lambda: post(operator, token, {"progress": 1})[0] == 204

    def can_read():
        return ask(operator.url + jobs, reader)[0] == 200

    # From the pod's own address, with everything right but the pod's UID, which other tenants cannot know.
    assert reviews_per_second("POST", REPORT, forged(first, uid="guess"), "127.0.0.1", accepts(first)) <= 20
    # From another address, with everything right but the signature.
    assert reviews_per_second("POST", REPORT, forged(second), "127.0.0.2", accepts(second)) <= 20
    assert reviews_per_second("GET", jobs, secrets.token_hex, "127.0.0.2", can_read) <= 20
    assert reviews_per_second("GET", jobs, lambda: outsider, "127.0.0.2", accepts(first)) <= 50
    for limit in ("unknown_tokens", "access_reviews"):
        assert operator.metric(f'rota_http_refusals_total{{limit="{limit}"}}') > 0
