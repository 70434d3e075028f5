"""Reads what the API server says about itself: its time, and the revision of Rota's CRDs."""

from datetime import datetime
from email.utils import parsedate_to_datetime

import aiohttp

from rota.kube.api import Api, ApiError
from rota.resources.base import API_VERSION, GROUP, VERSION
from rota.resources.kinds import KINDS
from rota.resources.revision import REVISION_FIELD

_TIMEOUT_SECONDS = 5
_SCHEMA_PREFIX = ".".join([*reversed(GROUP.split(".")), VERSION])


async def server_time(api: Api) -> datetime:
    """Return the API server's time, rounded down to the second. Raises ApiError."""
    async with api.stream(
        "GET", "/version", timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
    ) as response:
        await response.read()
        try:
            return parsedate_to_datetime(response.headers.get("Date", ""))
        except ValueError:
            raise ApiError(0, "the API server's answer has no date") from None


class CrdRevisions:
    """Reads the CRDs from the OpenAPI document, which every user may read."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._url = ""
        self._kinds: dict[str, bool] = {}

    async def are_current(self) -> dict[str, bool]:
        """Return for each installed kind whether its CRD is at least as new as this program. Raises ApiError."""
        index = await self._api.request("GET", "/openapi/v3", timeout=_TIMEOUT_SECONDS)
        if (entry := index["paths"].get(f"apis/{API_VERSION}")) is None:
            return {}
        # The URL has a digest of the document.
        if entry["serverRelativeURL"] != self._url:
            document = await self._api.request("GET", f"/openapi/v3/apis/{API_VERSION}")
            schemas = document["components"]["schemas"]
            self._kinds = {
                kind.name: REVISION_FIELD
                in schema.get("properties", {}).get("status", {}).get("properties", ())
                for kind in KINDS
                if (schema := schemas.get(f"{_SCHEMA_PREFIX}.{kind.name}"))
            }
            self._url = entry["serverRelativeURL"]
        return self._kinds
