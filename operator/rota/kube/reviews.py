"""Asks the API server whom a token belongs to, and what its owner may do."""

import base64
from dataclasses import asdict, dataclass

from pydantic_core import from_json

from rota.kube.account_keys import AccountKeys
from rota.kube.api import Api, Json, Resource
from rota.model.custom_object import Name
from rota.resources.base import GROUP

_TOKEN_REVIEWS = Resource("authentication.k8s.io/v1", "tokenreviews")
_ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")
_POD_CLAIM_PREFIX = "authentication.kubernetes.io/pod-"
_CLOCK_LEEWAY_SECONDS = 300


@dataclass(frozen=True, slots=True)
class PodIdentity:
    name: Name
    uid: str


@dataclass(frozen=True, slots=True)
class Permission:
    """A verb on one of Rota's resources, or on a URL such as /metrics."""

    verb: str
    resource: str
    subresource: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}.{GROUP}" + (f"/{self.subresource}" if self.subresource else "")


LIST_PERMISSIONS = {
    "Job": Permission("list", "jobruns"),
    "JobFlow": Permission("list", "jobflowruns"),
    "JobSchedule": Permission("list", "jobschedules"),
    "JobTrigger": Permission("list", "jobtriggers"),
    "JobPool": Permission("list", "jobpools"),
    "JobWorker": Permission("list", "jobworkers"),
    "JobCalendar": Permission("list", "jobcalendars"),
}
"""What a caller needs in order to read about each kind through the read API."""
LOG_PERMISSION = Permission("get", "jobruns", "log")
DETAIL_PERMISSIONS = {
    "logs": LOG_PERMISSION,
    "jobs": Permission("get", "jobs"),
    "jobflows": Permission("get", "jobflows"),
}
"""What a caller needs in addition, for a route to include lines of logs or parts of specs."""


class Reviews:
    """Sends TokenReviews and SubjectAccessReviews. Every call is a request, and raises ApiError if that fails."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.account_keys = AccountKeys(api)

    async def user(self, token: str, audience: str | None = None) -> Json | None:
        """Return the token's user, or None if the token is invalid or is not for `audience`."""
        spec = {"token": token, "audiences": [audience] if audience else None}
        review = await self._api.request("POST", _TOKEN_REVIEWS.collection(), {"spec": spec}, timeout=5)
        status = review["status"]
        if not status.get("authenticated") or (audience and audience not in status.get("audiences", ())):
            return None
        return dict(status["user"])

    async def pod(self, token: str, audience: str) -> PodIdentity | None:
        """Return the pod that the token is bound to, or None if it is not a valid token of a pod."""
        user = await self.user(token, audience) or {}
        extra = user.get("extra") or {}
        namespace = service_account_namespace(user)
        if f"{_POD_CLAIM_PREFIX}uid" not in extra or namespace is None:
            return None
        return PodIdentity(
            Name(namespace, extra[f"{_POD_CLAIM_PREFIX}name"][0]), extra[f"{_POD_CLAIM_PREFIX}uid"][0]
        )

    async def allows(self, user: Json, permission: Permission, namespace: str | None, name: str = "") -> bool:
        """Whether the user has the permission in the namespace, or in all namespaces if that is None."""
        spec = {"user": user["username"], **{field: user.get(field) for field in ("uid", "groups", "extra")}}
        if permission.resource.startswith("/"):
            spec["nonResourceAttributes"] = {"verb": permission.verb, "path": permission.resource}
        else:
            place = {"group": GROUP, "namespace": namespace, "name": name}
            spec["resourceAttributes"] = asdict(permission) | place
        review = await self._api.request("POST", _ACCESS_REVIEWS.collection(), {"spec": spec}, timeout=5)
        return bool(review["status"].get("allowed"))


def service_account_namespace(user: Json) -> str | None:
    """Return the namespace of a user that is a service account, and None for any other user."""
    username: str = user.get("username", "")
    return username.split(":")[2] if username.startswith("system:serviceaccount:") else None


def claimed_pod(token: str, audience: str, now: float) -> PodIdentity | None:
    """Return the pod that a token claims to be bound to, or None if it cannot be a pod's valid token.

    The signature is not checked, so the claim proves nothing until the token has passed a review.
    """
    try:
        _, payload, _ = token.split(".")
        claims = from_json(base64.urlsafe_b64decode(payload + "=="))
        bound = claims["kubernetes.io"]
        namespace = bound["namespace"]
        name = bound["pod"]["name"]
        uid = bound["pod"]["uid"]
        if audience not in claims["aud"] or claims["exp"] < now - _CLOCK_LEEWAY_SECONDS:
            return None
    except (ValueError, KeyError, TypeError):
        return None
    is_text = all(isinstance(part, str) for part in (namespace, name, uid))
    return PodIdentity(Name(namespace, name), uid) if is_text else None
