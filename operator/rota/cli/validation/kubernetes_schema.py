"""Gives Kubernetes' schema for the parts of Rota's objects that go to the API server unchanged.

`kubernetes_schema.json` holds the fields of every supported version. A field that only some of them have
lists those versions.
"""

import json
import re
from functools import cache
from importlib.resources import files

from rota.resources.crds import Schema

MINOR_VERSIONS = range(30, 38)
VERSIONS_KEY = "x-kubernetes-minor-versions"
POD_TEMPLATE, CLAIM_SPEC = "PodTemplateSpec", "PersistentVolumeClaimSpec"
DEFINITIONS_FILE = "kubernetes_schema.json"

# A cluster may report its version with a suffix, as in v1.34.1-eks-113cf36.
_VERSION = re.compile(r"v?1\.([0-9]{1,3})(?:[.+-].*)?", re.IGNORECASE)


def minor_version(text: str) -> int:
    """Returns 34 for a version such as 1.34 or v1.34.3. Raises ValueError if there is no schema for it."""
    match = _VERSION.fullmatch(text.strip())
    if not match or int(match[1]) not in MINOR_VERSIONS:
        raise ValueError(f"must be from 1.{MINOR_VERSIONS[0]} to 1.{MINOR_VERSIONS[-1]}")
    return int(match[1])


def reference_to(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


@cache
def kubernetes_schema(name: str) -> Schema:
    text = files(__package__).joinpath(DEFINITIONS_FILE).read_text(encoding="utf-8")
    return reference_to(name) | {"definitions": json.loads(text)}
