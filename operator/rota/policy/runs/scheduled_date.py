"""Works out the date that a run stands for."""

from contextlib import suppress
from datetime import UTC, date

from rota.model.run import Run
from rota.resources.runnable import RunnableSpec
from rota.resources.values import in_zone
from rota.timing import find_zone


def scheduled_date(run: Run, spec: RunnableSpec | None) -> date:
    """A task has the date of its cycle. Any other run that was given no date has that of its time in the zone."""
    if run.request.task:
        # The variables of a recovered run come from an annotation.
        with suppress(ValueError):
            return date.fromisoformat(run.request.task.variables.scheduled_date)
    zone = find_zone(spec.time_zone) if spec and spec.time_zone else UTC
    return run.request.scheduled_date or in_zone(run.scheduled_time, zone).date()
