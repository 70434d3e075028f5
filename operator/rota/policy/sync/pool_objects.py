"""Decides how a stored pool changes when its object changes."""

from datetime import datetime

from rota.model.custom_object import CustomObject
from rota.model.pool import Pool
from rota.policy.pools.loaded_pool import rules_of
from rota.policy.sync.job_objects import why_invalid
from rota.resources.errors import SpecError


def pool_from_object(
    custom_object: CustomObject, before: Pool | None, rota_namespace: str, now: datetime
) -> Pool:
    """Build the pool's row. After an invalid edit, the last valid spec stays in force."""
    spec: str | None = custom_object.spec_json
    problem = None
    try:
        if rules_of(custom_object.spec_json).spec.automatic and custom_object.namespace != rota_namespace:
            raise SpecError("automatic", f"is allowed only in Rota's own namespace, {rota_namespace}")
    except SpecError as error:
        problem = why_invalid(error)
        spec = before.spec if before and before.uid == custom_object.uid else None
    return Pool(
        path="/".join(custom_object.key),
        uid=custom_object.uid,
        namespace=custom_object.namespace,
        name=custom_object.name,
        version=custom_object.version,
        generation=custom_object.generation,
        spec=spec,
        problem=problem,
        automatic=spec is not None and rules_of(spec).spec.automatic,
        clock=before.clock if before else 0,
        dispatch_at=now,
    )
