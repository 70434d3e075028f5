"""Knows which receivers and Jobs the `notify` rules of one namespace can name."""

from dataclasses import dataclass

from rota.model.custom_object import Name
from rota.resources.kinds import JOB
from rota.resources.values import JOB_DESTINATION, NOTIFICATION_PARAMETER
from rota.scheduler.runtime.context import Context


@dataclass(frozen=True, slots=True)
class Destinations:
    context: Context
    namespace: str

    def __contains__(self, destination: object) -> bool:
        if not str(destination).startswith(JOB_DESTINATION):
            return destination in self.context.options.receivers.serving(self.namespace)
        name = Name(self.namespace, str(destination).removeprefix(JOB_DESTINATION))
        job = self.context.cache.custom_objects[JOB].objects.get(name)
        parameters = job.spec.get("parameters", ()) if job else ()
        return any(parameter["name"] == NOTIFICATION_PARAMETER for parameter in parameters)
