"""Builds the flows, templates and parameters that cost most to handle, for `worst_cases.py` and for tests.

Each object fits in the 1.5 MiB that etcd stores by default.
"""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from rota.kube.json_reading import read_json
from rota.kube.object_reading import read_custom_object
from rota.model.cycle import Cycle, CycleState, Revision, RevisionStage
from rota.model.job import Job
from rota.model.phases import Phase
from rota.policy.flows import Effort, Graph, advance, check_references, checkable_parameters, cycle_status
from rota.policy.jobs.parameters import resolve
from rota.policy.launch.pod_builder import sample_pod
from rota.policy.sync.job_objects import check_spec
from rota.resources.base import parse
from rota.resources.flow import Action, JobFlowSpec
from rota.resources.job import JobSpec
from rota.resources.runnable import Parameter
from rota.resources.status import RunStatus

Json = dict[str, Any]
Case = tuple[str, Callable[[], object]]

NOW = datetime(2027, 3, 1, 12, tzinfo=UTC)
JOB = Job(id=1, kind="Job", namespace="n", name="work", uid="uid", spec="digest")
TEMPLATE = {"spec": {"containers": [{"name": "main"}]}}
NAMES = [f"P{number}" for number in range(64)]


def tasks(following: Callable[[int], Sequence[int]] = lambda _: (), **fields: object) -> list[Json]:
    return [
        {"name": f"t{n}", "jobName": "work", "next": [f"t{m}" for m in following(n) if m < 1000], **fields}
        for n in range(1000)
    ]


def defaults(text: str, count: int = 1) -> list[Json]:
    return [{"name": name, "default": text} for name in NAMES[:count]]


def flows() -> dict[str, Json]:
    passing_on = tasks(lambda n: range(n // 100 * 100 + 100, n // 100 * 100 + 200))
    for source in passing_on[:2]:
        source |= {"parameters": dict.fromkeys(NAMES, "x"), "propagate": NAMES}
    return {
        "1,000 tasks in a chain": {"tasks": tasks(lambda n: [n + 1])},
        "1,000 tasks at once": {"tasks": tasks()},
        "180,000 edges": {"tasks": tasks(lambda n: range(n + 1, n + 200))},
        "64 values through 90,000 edges": {"tasks": passing_on},
        "64,000 values": {"tasks": tasks(parameters=dict.fromkeys(NAMES, "{TaskName}"))},
        "1,000 references in each task": {"tasks": tasks(), "parameters": defaults("{TaskName}" * 999)},
        "4 long values in each task": {"tasks": tasks(), "parameters": defaults("x" * 32000, 4)},
        "32 defaults full of escapes": {"tasks": tasks()[:20], "parameters": defaults("{{" * 16000, 32)},
    }


def cycle_state(**fields: Any) -> CycleState:
    cycle = Cycle(
        uid="u",
        name="c",
        flow="f",
        number=1,
        scheduled_time=NOW,
        scheduled_date=NOW.date(),
        phase=Phase.RUNNING,
    )
    return CycleState(
        cycle=cycle, job_parameters={"work": [Parameter(name=name) for name in NAMES]}, **fields
    )


def ended(graph: Graph, count: int) -> list[Revision]:
    return [
        Revision(
            task=task.name,
            number=1,
            stage=RevisionStage.ENDED,
            phase=Phase.SUCCEEDED,
            propagated=dict.fromkeys(task.propagate, "x"),
        )
        for task in graph.spec.tasks[:count]
    ]


def flow_cases(name: str, body: Json) -> Iterator[Case]:
    yield f"{name}: parse", partial(parse, JobFlowSpec, body)
    spec = parse(JobFlowSpec, body)
    graph, state = Graph(spec), cycle_state()
    jobs = {"work": JobSpec.model_construct(template={}, parameters=tuple(state.job_parameters["work"]))}
    yield f"{name}: check", partial(check_spec, spec)
    yield f"{name}: verify", lambda: check_references(graph, jobs, None, Effort())
    yield f"{name}: admit a cycle", lambda: resolve(checkable_parameters(spec), {})
    yield f"{name}: first step", partial(advance, graph, state, NOW)
    yield f"{name}: late step", partial(advance, graph, cycle_state(revisions=ended(graph, 900)), NOW)
    yield f"{name}: status", partial(cycle_status, graph, state, (), RunStatus(phase="Running"))


def action_cases() -> Iterator[Case]:
    graph = Graph(parse(JobFlowSpec, flows()["1,000 tasks in a chain"]))
    pair = Action(task="t0", action="Skip"), Action(task="t0", action="Rerun", downstream=True)
    state = cycle_state(actions=dict(enumerate(pair * 500)))
    yield "1,000 actions on 1,000 tasks: step", partial(advance, graph, state, NOW)


def random_text(length: int) -> str:
    return "".join(random.Random(1).choices("ab", k=length))


def parameter_lists() -> dict[str, list[Json]]:
    text = random_text(32768)
    return {
        "64 patterns of 400 letters": [
            {"name": name, "pattern": rf"{name}|\pL{{400}}", "default": name} for name in NAMES
        ],
        "64 patterns of 340 classes": [
            {"name": name, "pattern": f"{name}|" + r"\pL" * 339, "default": name} for name in NAMES
        ],
        "64 patterns of folded classes": [
            {"name": name, "pattern": f"(?i){name}|[" + r"\PL" * 335 + "]", "default": name} for name in NAMES
        ],
        "4 ambiguous patterns": [
            {"name": name, "pattern": f"{name}|[ab]*" + "a[ab]{999}|[ab]*b.{999}|.*" * 30, "default": text}
            for name in NAMES[:4]
        ],
        "The costliest match that is allowed": [
            {"name": "A", "pattern": "[ab]*a[ab]{999}|.*", "default": text[:9800]}
        ],
        "The largest patterns that are allowed": [
            {"name": "A", "pattern": "(?i)[" + r"\PL" * 127 + "]", "default": "1"},
            {"name": "B", "pattern": r"\pL{1,90}", "default": "b"},
        ],
        "16,384 choices": [
            {"name": name, "type": "Number", "choices": list(range(256)), "default": 255} for name in NAMES
        ],
    }


def parameter_cases(name: str, declared: list[Json]) -> Iterator[Case]:
    spec = parse(JobSpec, {"template": TEMPLATE, "parameters": declared})
    yield f"{name}: check", partial(check_spec, spec)
    yield f"{name}: admit a run", partial(resolve, spec.parameters, {})


def template_cases() -> Iterator[Case]:
    pod = {"containers": [{"name": "a"}] * 32, "initContainers": [{"name": "a"}] * 64, "a": [{}] * 80_000}
    body = {"template": {"spec": pod}, "parameters": defaults("x" * 32000)}
    yield "The largest template: parse and check", lambda: check_spec(parse(JobSpec, body))
    spec = parse(JobSpec, body)
    yield "The largest template: build a pod", lambda: json.dumps(sample_pod(JOB, spec, NOW))
    metadata = {"namespace": "n", "name": "j", "uid": "u", "resourceVersion": "1", "generation": 1}
    metadata["creationTimestamp"] = NOW.isoformat()
    text = json.dumps({"metadata": metadata, "spec": {"template": {"a": [{}] * 500_000}}}).encode()
    yield "An object of 500,000 parts: read", lambda: read_custom_object("Job", read_json(text))


def spec_cases() -> Iterator[Case]:
    for name, body in flows().items():
        yield from flow_cases(name, body)
    yield from action_cases()
    for name, declared in parameter_lists().items():
        yield from parameter_cases(name, declared)
    yield from template_cases()
