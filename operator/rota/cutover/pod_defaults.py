"""Takes the API server's defaults out of a pod template.

The API server fills them into a CronJob's template, but not into that of a Job that was imported from a file.
"""

import re
from typing import Any

from rota.resources.quantities import QUANTITY_PATTERN, amount_of

_DEFAULTS: dict[str, object] = {
    "apiVersion": "v1",
    "defaultMode": 0o644,
    "divisor": "0",
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600,
    "failureThreshold": 3,
    "hostIPC": False,
    "hostNetwork": False,
    "hostPID": False,
    "periodSeconds": 10,
    "protocol": "TCP",
    "readOnly": False,
    "resources": {},
    "restartPolicy": "Never",
    "schedulerName": "default-scheduler",
    "scheme": "HTTP",
    "securityContext": {},
    "stdin": False,
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
    "tty": False,
    "volumeMode": "Filesystem",
}
_USERS_OWN_KEYS = ("labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes")


def without_pod_defaults(value: Any) -> Any:
    """Returns a copy that equals that of any other template for the same pod. It is only for comparing."""
    if isinstance(value, list):
        return list(map(without_pod_defaults, value))
    if not isinstance(value, dict):
        return value
    defaults = dict(_DEFAULTS)
    if isinstance(image := value.get("image"), str):
        defaults["imagePullPolicy"] = _pull_policy_of(image)
    fields = {}
    for key, item in value.items():
        plain = _plain_field(key, item)
        if plain not in (None, "", []) and (key not in defaults or plain != defaults[key]):
            fields["serviceAccountName" if key == "serviceAccount" else key] = plain
    return fields


def _plain_field(key: str, value: Any) -> Any:
    if key in _USERS_OWN_KEYS:
        return value or None
    if key == "metadata":
        return without_pod_defaults(value) or None
    if key in ("requests", "limits") and isinstance(value, dict):
        return {resource: _plain_quantity(quantity) for resource, quantity in value.items()} or None
    return _plain_quantity(value) if key == "sizeLimit" else without_pod_defaults(value)


def _plain_quantity(quantity: object) -> object:
    text = str(quantity)
    return f"{amount_of(text).normalize():f}" if re.fullmatch(QUANTITY_PATTERN, text) else quantity


def _pull_policy_of(image: str) -> str:
    name, _, digest = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"
