"""Asks the API server whom a token belongs to, and what its owner may do."""

import hashlib
import json
from dataclasses import asdict, dataclass

from cachetools import TTLCache

from rota.kube.api import Api, Json, Resource
from rota.model.custom_object import Name
from rota.resources.base import GROUP

_TOKEN_REVIEWS = Resource("authentication.k8s.io/v1", "tokenreviews")
_ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")
_POD_CLAIM_PREFIX = "authentication.kubernetes.io/pod-"


@dataclass(frozen=True, slots=True)
class PodIdentity:
    name: Name
    uid: str


@dataclass(frozen=True, slots=True)
class Permission:
    """A verb on one of Rota's resources."""

    verb: str
    resource: str
    subresource: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}.{GROUP}" + (f"/{self.subresource}" if self.subresource else "")


class Reviews:
    """Sends TokenReviews and SubjectAccessReviews, and briefly caches the positive answers."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._users: TTLCache[tuple[bytes, str | None], Json] = TTLCache(maxsize=10_000, ttl=60)
        self._granted: TTLCache[str, bool] = TTLCache(maxsize=10_000, ttl=10)

    async def user(self, token: str, audience: str | None = None) -> Json | None:
        """Return the token's user, or None if the token is invalid or is not for `audience`. Raises ApiError."""
        key = hashlib.sha256(token.encode(errors="replace")).digest(), audience
        if user := self._users.get(key):
            return user
        spec = {"token": token, "audiences": [audience] if audience else None}
        status = (await self._api.request("POST", _TOKEN_REVIEWS.collection(), {"spec": spec}, timeout=5))[
            "status"
        ]
        if not status.get("authenticated") or (audience and audience not in status.get("audiences", ())):
            return None
        self._users[key] = status["user"]
        return dict(status["user"])

    async def pod(self, token: str, audience: str) -> PodIdentity | None:
        """Return the pod that the token is bound to, or None if it is not a valid token of a pod."""
        user = await self.user(token, audience) or {}
        extra, username = user.get("extra") or {}, user.get("username", "")
        if f"{_POD_CLAIM_PREFIX}uid" not in extra or not username.startswith("system:serviceaccount:"):
            return None
        return PodIdentity(
            Name(username.split(":")[2], extra[f"{_POD_CLAIM_PREFIX}name"][0]),
            extra[f"{_POD_CLAIM_PREFIX}uid"][0],
        )

    async def allows(self, user: Json, permission: Permission, namespace: str | None, name: str = "") -> bool:
        """Whether the user has the permission in the namespace, or in all namespaces if that is None.

        A denial is not cached, so a new grant works immediately.
        """
        spec = {
            "user": user["username"],
            **{field: user.get(field) for field in ("uid", "groups", "extra")},
            "resourceAttributes": {
                **asdict(permission),
                "group": GROUP,
                "namespace": namespace,
                "name": name,
            },
        }
        if self._granted.get(key := json.dumps(spec)):
            return True
        review = await self._api.request("POST", _ACCESS_REVIEWS.collection(), {"spec": spec}, timeout=5)
        if allowed := bool(review["status"].get("allowed")):
            self._granted[key] = True
        return allowed
