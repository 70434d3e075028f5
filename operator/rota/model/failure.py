"""A finished run, with the facts that say why it failed and whether it is worth running again."""

from dataclasses import dataclass
from datetime import datetime

from rota.model.on_call_records import JobName, RunName
from rota.model.run_references import run_id


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    key: str
    name: str
    job: JobName
    job_takes_runs: bool
    finish_time: datetime
    reason: str | None
    message: str
    """That of its last attempt, if that has decided the result."""
    exit_code: int | None
    attempt_name: str | None
    node: str | None
    last_line: str | None
    """The end of its log, if the reader may read logs."""
    cycle_key: str | None
    requested_by: str | None
    is_given_up: bool
    is_superseded: bool
    is_rerun: bool
    """Whether `rota rerun` has started or repaired it."""
    repeated_as: str | None

    @property
    def run_name(self) -> RunName:
        return RunName(job=self.job, name=self.name, id=run_id(self.key))
