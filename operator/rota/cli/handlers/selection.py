"""Turns the names, labels and times that a user types into the objects and times that they mean."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from rota.cli.common import EXIT_USAGE, fail
from rota.client import AsyncClient, ForbiddenError, InvalidError, NotFoundError
from rota.client.cluster import find_kind
from rota.client.objects import target_of
from rota.client.times import read_duration, read_time
from rota.kube.api import Json
from rota.model.records import WorkKind

WORK_KINDS: tuple[WorkKind, ...] = ("Job", "JobFlow")


@dataclass(frozen=True)
class HistorySource:
    """The Job, flow or schedule whose history to read. Without a name, it stands for every Job."""

    namespace: str | None = None
    kind: WorkKind = "Job"
    name: str | None = None
    schedule: str | None = None


def split_reference(reference: str, allowed: Sequence[str] = ()) -> tuple[str | None, str]:
    """Splits NAME or KIND/NAME into a kind, which may be None, and a name."""
    word, _, name = reference.strip().rpartition("/")
    kind = find_kind(word).name if word else None
    if kind and allowed and kind not in allowed:
        raise InvalidError(f"{reference} is a {kind}; this takes a {' or '.join(allowed)}")
    return kind, name


def plain_name(reference: str, kind: str) -> str:
    """Returns the name from NAME or KIND/NAME, and rejects any other kind."""
    return split_reference(reference, [kind])[1]


def reject_name_with_selector(name: object, selector: str, all_namespaces: bool) -> None:
    if name and (selector or all_namespaces):
        fail("a name cannot be combined with -l or -A; give one or the other", EXIT_USAGE)


def require_name_or_selector(names: list[str] | None, selector: str, all_namespaces: bool) -> None:
    reject_name_with_selector(names, selector, all_namespaces)
    if not (names or selector.strip()):
        fail("give a name, or labels with -l", EXIT_USAGE)


def require_names_or_all(
    names: list[str] | None, selector: str, all_namespaces: bool, *, everything: bool
) -> None:
    if everything and names:
        fail("a name cannot be combined with --all; give one or the other", EXIT_USAGE)
    if not everything:
        require_name_or_selector(names, selector, all_namespaces)


async def find_object(rota: AsyncClient, reference: str, kinds: Sequence[str]) -> Json:
    """Reads the object from the cluster. A name without a kind means the first of `kinds` that has it."""
    kind, name = split_reference(reference, kinds)
    for candidate in [] if kind else kinds:
        with suppress(ForbiddenError, NotFoundError):
            if found := await rota.look_up(candidate, name):
                return found
    return await rota.get(kind or kinds[0], name)


async def find_by_labels(
    rota: AsyncClient, kinds: Sequence[str], selector: str, namespace: str | None
) -> list[Json]:
    """Lists the objects of these kinds that match the selector.

    Only the first kind must be readable, because a user may have access to Jobs but not to flows.
    """
    found = await rota.find(kinds[0], selector=selector, namespace=namespace)
    for kind in kinds[1:]:
        with suppress(ForbiddenError, NotFoundError):
            found += await rota.find(kind, selector=selector, namespace=namespace)
    return found


async def history_source(rota: AsyncClient, reference: str) -> HistorySource:
    """Finds whose history `reference` means. It also finds a deleted Job, which still has its history."""
    kind, name = split_reference(reference, (*WORK_KINDS, "JobSchedule"))
    try:
        body = await find_object(rota, reference, (*WORK_KINDS, "JobSchedule"))
    except (NotFoundError, ForbiddenError):
        for candidate in (work_kind for work_kind in WORK_KINDS if kind in (None, work_kind)):
            with suppress(NotFoundError, ForbiddenError):
                await rota.job(name, kind=candidate, recent=0)
                return HistorySource(None, candidate, name)
        raise
    return (
        HistorySource(None, *target_of(body), name)
        if body["kind"] == "JobSchedule"
        else HistorySource(None, body["kind"], name)
    )


async def history_sources(
    rota: AsyncClient, name: str | None, selector: str, namespace: str | None
) -> list[HistorySource]:
    if name:
        return [await history_source(rota, name)]
    if not selector:
        return [HistorySource(namespace)]
    found = await find_by_labels(rota, WORK_KINDS, selector, namespace)
    return [
        HistorySource(body["metadata"]["namespace"], body["kind"], body["metadata"]["name"]) for body in found
    ]


async def find_schedules(rota: AsyncClient, reference: str) -> list[Json]:
    """Returns the schedule of that name, or else the schedules of the Job or flow of that name."""
    body = await find_object(rota, reference, ("JobSchedule", *WORK_KINDS))
    if body["kind"] == "JobSchedule":
        return [body]
    if found := await rota.schedules_of(body["metadata"]["name"], kind=body["kind"]):
        return found
    raise NotFoundError(
        f"no JobSchedule names the {body['kind']} {body['metadata']['name']}; create one first"
    )


async def single_schedule_name(rota: AsyncClient, reference: str) -> str:
    names = [str(body["metadata"]["name"]) for body in await find_schedules(rota, reference)]
    if len(names) > 1:
        raise InvalidError(f"{reference} has several schedules; name one of: {', '.join(names)}")
    return names[0]


def parse_timeout(text: str | None) -> float | None:
    """Returns a timeout in seconds, or None for no limit. As with kubectl, 0 means no limit."""
    return None if text in (None, "0") else read_duration(text or "").total_seconds() or None


def parse_time(text: str | None, *, ahead: bool = False) -> datetime | None:
    """Returns the first instant that the text covers. For a date, that is the start of the day."""
    return None if text is None else read_time(text, None, datetime.now(UTC), ahead=ahead).first


def parse_time_range(since: str | None, until: str | None) -> dict[str, datetime | None]:
    first, last = parse_time(since), None if until is None else read_time(until, None, datetime.now(UTC)).last
    if first and last and last < first:
        fail("--until is before --since; swap them", EXIT_USAGE)
    return {"since": first, "until": last}
