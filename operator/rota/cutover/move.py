"""What a cutover and a rollback of one CronJob have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from typing import ClassVar

from rota.client import InvalidError
from rota.cutover import cronjobs, missed
from rota.cutover.client import HandoverClient, Right, name_of
from rota.cutover.ownership import git_warning
from rota.kube.api import Json, Resource
from rota.kube.batch_jobs import BATCH_JOBS
from rota.resources.kinds import JOB, RUN, SCHEDULE

JOBS, SCHEDULES, RUNS = Resource.of(JOB), Resource.of(SCHEDULE), Resource.of(RUN)

SHARED_RIGHTS: tuple[Right, ...] = (
    ("patch", "cronjobs", "batch"),
    ("list", "jobs", "batch"),
    ("list", "jobs", "rota.dev"),
    ("list", "jobschedules", "rota.dev"),
    ("patch", "jobschedules", "rota.dev"),
    ("list", "jobruns", "rota.dev"),
    ("create", "jobruns", "rota.dev"),
)


class Move(ABC):
    rights: ClassVar[tuple[Right, ...]]
    """What the caller must be allowed in the CronJob's namespace, so that the move cannot stop halfway."""

    def __init__(
        self, client: HandoverClient, cronjob: Json, warn: Callable[[str], None], *, dry_run: bool
    ) -> None:
        self.client, self.cronjob, self.name = client, cronjob, name_of(cronjob)
        self.warn, self.dry_run = warn, dry_run
        self.backfilled = 0

    @abstractmethod
    async def run(self) -> str:
        """Carries out the move and says what happened. Raises RotaError or SpecError."""

    async def existing_schedule(self) -> Json | None:
        schedule = (await self.client.current_objects(SCHEDULES, self.name.namespace)).get(self.name.name)
        if schedule and schedule["spec"].get("jobName") != self.name.name:
            raise InvalidError(f"a JobSchedule has its name, but does not run the Job {self.name.name}")
        return schedule

    async def batch_jobs(self) -> list[Json]:
        found = await self.client.current_objects(BATCH_JOBS, self.name.namespace)
        return cronjobs.owned_by(self.cronjob, found.values())

    async def backfill(self, schedule: Json, after: datetime) -> datetime:
        """Runs the due times after this time that the schedule will not run, and returns up to when it looked."""
        until = missed.end_of_gap(schedule, self.client.now())
        compiled = await self.client.compile(schedule)
        self.backfilled += await missed.backfill_missed(self.client, compiled, after, until)
        return until

    def warn_of_owners(self, schedule: Json | None, *, suspends_cronjob: bool) -> None:
        for body, suspend in ((self.cronjob, suspends_cronjob), (schedule, not suspends_cronjob)):
            if body and (warning := git_warning(body, suspend=suspend)):
                self.warn(warning)

    def with_backfills(self, outcome: str) -> str:
        plural = "" if self.backfilled == 1 else "s"
        return f"{outcome}; {self.backfilled} due time{plural} backfilled" if self.backfilled else outcome
