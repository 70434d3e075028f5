"""Posts one report to the operator, and interprets the response."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from urllib.parse import urlsplit

_TIMEOUT_SECONDS = 5


class PostOutcome(Enum):
    ACCEPTED = auto()
    REFUSED = auto()
    CLOSED = auto()
    """The attempt has ended, so the operator takes no more reports."""
    TRY_AGAIN = auto()


_OUTCOME_BY_STATUS = {
    204: PostOutcome.ACCEPTED,
    400: PostOutcome.REFUSED,
    409: PostOutcome.CLOSED,
    413: PostOutcome.REFUSED,
}


@dataclass(frozen=True)
class PostResult:
    outcome: PostOutcome
    detail: str
    retry_after: int = 0


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


class ReportEndpoint:
    def __init__(self, url: str, *, token_file: Path) -> None:
        self._url = url
        self._token_file = token_file

    def post(self, report: object) -> PostResult:
        try:
            return self._exchange(encode(report))
        except (OSError, ValueError, http.client.HTTPException) as error:
            return PostResult(PostOutcome.TRY_AGAIN, f"{type(error).__name__}: {error}")

    def _exchange(self, body: bytes) -> PostResult:
        # urllib is not used, because it would send the token to a proxy or to the target of a redirect.
        url = urlsplit(self._url)
        connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {
            "Authorization": f"Bearer {self._token_file.read_text().strip()}",
            "Content-Type": "application/json",
        }
        with closing(connect(url.netloc, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("POST", url._replace(scheme="", netloc="").geturl(), body, headers)
            response = connection.getresponse()
            retry_after = response.getheader("Retry-After", "")
            return PostResult(
                _OUTCOME_BY_STATUS.get(response.status, PostOutcome.TRY_AGAIN),
                f"HTTP {response.status} {response.read(500).decode(errors='replace')}".strip(),
                int(retry_after) if retry_after.isdecimal() else 0,
            )
