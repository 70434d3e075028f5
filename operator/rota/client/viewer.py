"""Gets short-lived tokens of the chart's viewer service account, for callers with no token to send."""

from cachetools import TTLCache

from rota.client.errors import as_client_errors
from rota.kube.api import Api, ApiError, Resource
from rota.model.custom_object import Name

_ACCOUNTS = Resource("v1", "serviceaccounts")
# This is the shortest lifetime that the API server grants.
_TOKEN_SECONDS = 600


class ViewerTokens:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._tokens: TTLCache[str, str] = TTLCache(maxsize=256, ttl=_TOKEN_SECONDS / 2)

    async def token(self, namespace: str) -> str | None:
        """Returns a token, or None if the account does not exist or RBAC does not let the caller request one."""
        if token := self._tokens.get(namespace):
            return token
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
        with as_client_errors():
            try:
                granted = await self._api.request(
                    "POST", f"{_ACCOUNTS.path(viewer_account(namespace))}/token", request
                )
            except ApiError as error:
                if error.status in (403, 404):
                    return None
                raise
        self._tokens[namespace] = granted["status"]["token"]
        return str(granted["status"]["token"])

    def forget(self) -> None:
        self._tokens.clear()


def viewer_account(namespace: str) -> Name:
    return Name(namespace, "rota-viewer")
