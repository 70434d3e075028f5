"""JobFlowRuns. A user's asks for a cycle; any gives its `actions`, its `stop` and its deletion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rota.model.custom_object import CustomObject, Name
from rota.model.flow import CycleRecord
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.model.run import Result, Run
from rota.policy.sync import run_objects
from rota.resources.base import parse
from rota.resources.flow import Action
from rota.resources.kinds import FLOW
from rota.scheduler.flows.recovery import as_started, catch_up, restore_holds, shown_status
from rota.scheduler.runs.enqueue import enqueue
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.loading import load_jobs
from rota.scheduler.sync.runs import has_expired, link, unlist
from rota.store import cycles, jobs, runs
from rota.store.leader import Tx


async def sync_cycles(tx: Tx, objects: Mapping[Name, CustomObject | None]) -> None:
    present = {run_objects.key_of(one): one for one in objects.values() if one}
    gone = [run for run in await runs.listed_as(tx, objects, of_flows=True) if run.key not in present]
    await unlist(tx, gone)
    await cycles.step_now(tx, [run.key for run in gone])
    known = await runs.known(tx, present)
    new = (one for key, one in present.items() if key not in known)
    await _receive(tx, sorted(new, key=lambda one: (one.create_time, one.version)))
    found = await runs.RUNS.get(tx, present)
    records = await cycles.CYCLES.get(tx, found)
    for run in await link(tx, [(run, present[key]) for key, run in found.items()]):
        await _follow(tx, run, records[run.key], present[run.key])
    await restore_holds(tx, [key for key, one in present.items() if run_objects.shows_result(one)])


async def _receive(tx: Tx, new: Sequence[CustomObject]) -> None:
    targets = [Name(one.namespace, one.spec["flowName"]) for one in new]
    owners = await jobs.ensure(tx, FLOW.name, targets)
    loaded_jobs = await load_jobs(tx, owners.values())
    begun: list[Run] = []
    waiting: list[Run] = []
    unreadable: list[tuple[Run, Result]] = []
    never_begun: list[tuple[Run, Result]] = []
    for custom_object, target in zip(new, targets, strict=True):
        (run, problem), status = (
            run_objects.run_of(custom_object, owners[target], tx.now),
            shown_status(custom_object),
        )
        if status.cycle is not None:
            run = replace(run, request=run.request.model_copy(update={"cycle": status.cycle}))
        ended, unanswered = (
            replace(run, finish_time=status.finish_time),
            _asked(custom_object)[len(status.actions) :],
        )
        if has_expired(tx, ended, loaded_jobs[run.job_id]) and not unanswered:
            continue
        if status.start_time:
            begun.append(as_started(run, status))
        elif run_objects.shows_result(custom_object):
            never_begun.append((ended, run_objects.shown_result(custom_object)))
        elif problem:
            unreadable.append((run, problem))
        else:
            waiting.append(run)
    # Their numbers are taken before any is given out.
    await runs.add(tx, begun)
    await finish(tx, never_begun, news=False)
    await enqueue(tx, waiting)
    await finish(tx, unreadable)


async def _follow(tx: Tx, run: Run, record: CycleRecord, custom_object: CustomObject) -> None:
    asked, stop = _asked(custom_object), StopLevel.of(custom_object.spec.get("stop"))
    run, record = await catch_up(tx, run, record, custom_object, asked)
    # A stop stays in the spec after an action has reopened the cycle, so it counts only as it grows.
    stops = stop > record.asked_stop
    record = replace(
        record,
        generation=custom_object.generation,
        asked_stop=max(stop, record.asked_stop),
        asked_actions=max(len(asked), record.asked_actions),
        pending=record.pending | dict(list(enumerate(asked))[record.asked_actions :]),
        step_at=tx.now if run.attempt or run.phase.finished else None,
    )
    await cycles.save(tx, [record])
    if stops and run.phase.finished:
        await runs.RUNS.update(tx, [replace(run, stop=max(stop, run.stop))], "stop")
    elif stops:
        await request_stop(tx, [(run, stop)], Reason.STOP_REQUESTED)


def _asked(custom_object: CustomObject) -> list[Action]:
    return [parse(Action, one) for one in custom_object.spec.get("actions", ())]
