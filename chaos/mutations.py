"""Makes copies of the operator that each have one mistake, to prove that a campaign notices the difference."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from chaos.campaign import Plan
from chaos.checker import Rule
from chaos.faults import MAJOR, MINOR
from chaos.operators import SOURCE
from chaos.scenarios import Scenario, calendars, pools, queues, stops

_ADMISSION, _FIRING = "policy/fire/admission.py", "policy/fire/firing.py"
_TRANSITIONS, _ROOM = "policy/runs/transitions.py", "policy/pools/room.py"


@dataclass(frozen=True)
class Mutation:
    name: str
    file: str
    original: str
    mutated: str
    breaks: Rule
    scenario: Scenario = queues
    faults: tuple[str, ...] = ()
    """The names of the faults that bring the mistake to light. Most mistakes need none."""

    def plan(self, directory: Path, seed: int) -> Plan:
        major, minor = ([fault for fault in faults if fault.name in self.faults] for faults in (MAJOR, MINOR))
        return Plan(
            seed,
            8 if self.faults else 0,
            major,
            minor,
            source=self.copy_into(directory),
            rest_seconds=5,
            scenarios=[self.scenario],
            replicas=3 if self.faults else 1,
            quiet_seconds=20,
        )

    def copy_into(self, directory: Path) -> Path:
        source = Path(shutil.copytree(SOURCE, directory / "operator"))
        text = (path := source / "rota" / self.file).read_text()
        if text.count(self.original) != 1:
            raise ValueError(f"{self.file} no longer has this once: {self.original}")
        path.write_text(text.replace(self.original, self.mutated))
        return source


MUTATIONS = (
    Mutation(
        "term-check",
        "store/term_connection.py",
        "confirm_term(%(term)s, %(written)s, %(will_write)s)",
        "clock_timestamp()",
        Rule.STALE_LEADER,
        faults=("take the Lease unnoticed",),
    ),
    Mutation(
        "unique-key",
        "policy/runs/names.py",
        "digest(namespace, seed)",
        "digest(namespace, seed, str(__import__('os').getpid()))",
        Rule.SECOND_POD,
        faults=("kill", "restore an older dump"),
    ),
    Mutation(
        "skipped-and-run",
        _FIRING,
        "self.advance_cursor(due_time)\n        stored = self._stored",
        "self._add_skip(due_time, due_time, 1, _SUPERSEDED)\n        stored = self._stored",
        Rule.DOUBLED,
        stops,
    ),
    Mutation(
        "fixed-pod-names",
        "policy/launch/pod_builder.py",
        '"name": attempt.name,',
        '"generateName": attempt.name,',
        Rule.SECOND_POD,
        faults=("lose the reply to create", "kill after create"),
    ),
    Mutation(
        "early-overlap",
        _ADMISSION,
        "earlier + later < limit",
        "earlier + later < limit - 1",
        Rule.FALSE_OVERLAP,
    ),
    Mutation(
        "always-superseded",
        _ADMISSION,
        "refusal = _result_if_refused(",
        "refusal = Result(Phase.SKIPPED, Reason.SUPERSEDED, '') if concurrency.policy == 'QueueLatest'"
        " else _result_if_refused(",
        Rule.FALSE_SUPERSEDED,
    ),
    Mutation(
        "busy-job-not-found",
        "policy/jobs/loaded_job.py",
        "if job.uid is None:",
        "if job.uid is None or job.running:",
        Rule.FALSE_JOB_NOT_FOUND,
    ),
    Mutation(
        "endless-pause",
        _FIRING,
        "min(until, pause.until - _MICROSECOND)",
        "until",
        Rule.FALSE_PAUSED,
        calendars,
    ),
    Mutation(
        "never-deferred",
        _FIRING,
        "if start.time is None:",
        "if start.time != due_time:",
        Rule.FALSE_EXCLUDED,
        calendars,
    ),
    Mutation(
        "always-missed",
        _FIRING,
        "start.time < self._missed_before",
        "start.time > self._missed_before",
        Rule.FALSE_MISSED,
        calendars,
    ),
    Mutation("wrong-reason", _ADMISSION, "Reason.OVERLAP", "Reason.QUEUE_FULL", Rule.FALSE_SKIP),
    Mutation(
        "early-create",
        "scheduler/launch/loop.py",
        "await self.context.db.clock.wait_until(attempt.create_time)",
        "pass",
        Rule.EARLY,
        stops,
    ),
    Mutation(
        "late-wake-up",
        _FIRING,
        "search_due_time(stored.cursor)",
        "search_due_time(stored.cursor + timedelta(seconds=9))",
        Rule.LATE,
        stops,
    ),
    Mutation(
        "no-parallelism",
        _TRANSITIONS,
        "((spec and spec.shards.parallelism) or run.shards)",
        "run.shards",
        Rule.PARALLELISM,
        stops,
    ),
    Mutation(
        "forgotten-shard",
        _TRANSITIONS,
        "for shard in range(run.shards):",
        "for shard in range(min(run.shards, 2)):",
        Rule.MISSING_SHARD,
        stops,
    ),
    Mutation(
        "ignored-stop",
        "policy/track/stopping.py",
        "attempt.stop_cause or run.stop_cause or",
        "attempt.stop_cause or",
        Rule.STOP_IGNORED,
        stops,
    ),
    Mutation(
        "ignored-replace",
        _ADMISSION,
        'in ("QueueLatest", "Replace")',
        '== "QueueLatest"',
        Rule.NOT_REPLACED,
        stops,
    ),
    Mutation(
        "always-replace",
        "scheduler/runs/enqueue.py",
        'policy == "Replace"',
        'policy != "Skip"',
        Rule.STOPPED_WITHOUT_CAUSE,
    ),
    Mutation(
        "ignored-calendar",
        _FIRING,
        "self._timetable.search_start(due_time)",
        "Outlook(due_time)",
        Rule.RAN_EXCLUDED,
        calendars,
    ),
    Mutation(
        "ignored-pause",
        _FIRING,
        "(self._stored.pause, *(pause for",
        "(None, *(pause for",
        Rule.RAN_PAUSED,
        calendars,
    ),
    Mutation(
        "larger-pool",
        _ROOM,
        "return limits.of_pool(self.loaded, self.use, now).free",
        "return (usage := limits.of_pool(self.loaded, self.use, now)).free + (not usage.is_exceeded)",
        Rule.POOL_LIMIT,
        pools,
    ),
    Mutation(
        "ignored-share",
        _ROOM,
        "limits.of_share(self.loaded, self.use, namespace).capacity(why)",
        "Capacity(10**9, why)",
        Rule.POOL_SHARE,
        pools,
    ),
    Mutation(
        "ignored-group-limit",
        "resources/runnable.py",
        "get(name, self.limit_per_group)",
        "get(name)",
        Rule.GROUP_LIMIT,
        pools,
    ),
    Mutation(
        "ignored-weight",
        "policy/dispatch/groups.py",
        "< self._weights.get(group.name, 1)",
        "< 1",
        Rule.ROUND_ROBIN,
        pools,
    ),
    Mutation(
        "ignored-priority",
        "model/run.py",
        "(self.own_priority, self.inherited_priority, of_job)",
        "(of_job,)",
        Rule.ROUND_ROBIN,
        pools,
    ),
)
