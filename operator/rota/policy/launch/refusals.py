"""Classifies the API server's errors for a pod create by what Rota should do next.

The status code alone says little: a webhook or a policy chooses its own, and most admission plugins answer
403. So the errors are told apart by the fixed phrases in the API server's messages.
"""

import re
from enum import Enum, auto

from rota.model.custom_object import Why
from rota.model.reasons import Reason


class RefusalKind(Enum):
    QUOTA = auto()
    """A ResourceQuota is full. The run waits, and spends no attempt."""
    TEMPORARY = auto()
    """The cause is temporary: something that the pod needs is missing or down. The run waits, and spends no
    attempt.
    """
    INVALID = auto()
    """The template is not a valid pod, so another try would get the same answer."""
    POD_SECURITY = auto()
    """The namespace's Pod Security level does not allow the template."""
    DENIED = auto()
    """An admission webhook or an admission policy denied the pod."""
    FORBIDDEN = auto()
    """Another admission plugin refused it, such as LimitRanger, Priority, RuntimeClass or PodNodeSelector."""
    UNKNOWN = auto()
    """The pod may exist, or may still be created."""

    @property
    def blames_template(self) -> bool:
        """Whether an edited template that gets this answer should be replaced by the last version that
        worked.
        """
        return self in (RefusalKind.INVALID, RefusalKind.POD_SECURITY, RefusalKind.DENIED)

    @property
    def spends_attempt(self) -> bool:
        return self.blames_template or self is RefusalKind.FORBIDDEN


_DENIAL = re.compile(
    r'^admission webhook "[^"]*" denied the request'
    r"|is forbidden: (ValidatingAdmissionPolicy|MutatingAdmissionPolicy|policy) '[^']*'( with binding '[^']*')?"
    r" denied request"
)
_INVALID_STATUSES = (400, 413, 422)
_TEMPORARY_STATUSES = (401, 404, 429)
_TEMPORARY_WHEN_FORBIDDEN = (
    "error looking up service account",
    "is being terminated",
    "cannot create resource",
    "not yet ready to handle request",
    "caches not synchronized",
    "status unknown for quota",
)
# Admission comes before the write to etcd, so these failures leave no pod, whatever their status.
_ADMISSION_FAILURES = (
    "failed calling webhook",
    "failed to complete mutation",
    "failed to complete validation",
    "resource quota evaluation timed out",
    "on resourcequotas",
)


def classify_refusal(status: int, message: str) -> RefusalKind:
    """Classify one error from the API server. A status of 0 means that no answer came."""
    if status and _DENIAL.search(message):
        return RefusalKind.DENIED
    if status in _INVALID_STATUSES:
        return RefusalKind.INVALID
    if status == 403:
        if "violates PodSecurity" in message:
            return RefusalKind.POD_SECURITY
        if "exceeded quota" in message:
            return RefusalKind.QUOTA
        is_temporary = any(phrase in message for phrase in _TEMPORARY_WHEN_FORBIDDEN)
        return RefusalKind.TEMPORARY if is_temporary else RefusalKind.FORBIDDEN
    if status in _TEMPORARY_STATUSES or any(phrase in message for phrase in _ADMISSION_FAILURES):
        return RefusalKind.TEMPORARY
    return RefusalKind.UNKNOWN


def why_refused(status: int, message: str) -> Why:
    """Return the reason to show for a held pod that could not be created."""
    kind = classify_refusal(status, message)
    if kind.spends_attempt:
        return Why(Reason.POD_REJECTED, message)
    return Why(Reason.QUOTA_EXCEEDED if kind is RefusalKind.QUOTA else Reason.API_ERROR, message)
