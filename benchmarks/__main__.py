"""Implements `python -m benchmarks`, which runs scenarios on one sandbox and prints a table of all results so far."""

import asyncio
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import structlog
import typer

from benchmarks import (
    burst,
    flows,
    gateway,
    large_scale,
    local_flow,
    on_call,
    pools,
    report,
    round_trips,
    sizes,
    throughput,
    upgrade,
    workers,
)
from benchmarks.api import Api
from benchmarks.harness import Harness
from benchmarks.results import Recorder, Results
from sandbox import Sandbox, node_obstacle
from sandbox.operator_process import own_sandbox

SCENARIOS = {
    scenario.__name__.replace("_", "-"): scenario
    for scenario in (
        burst.burst,
        burst.default_cronjob,
        burst.lone,
        round_trips.round_trips,
        burst.real_pods,
        burst.prestart,
        burst.slower_releases,
        flows.flow_steps,
        flows.flow_items,
        flows.sub_flows,
        local_flow.local_flow,
        throughput.throughput,
        large_scale.ten_thousand,
        large_scale.neighbour,
        large_scale.idle,
        sizes.sizes,
        pools.pool_handover,
        pools.pool_sizes,
        gateway.post_to_pod,
        on_call.on_call,
        upgrade.upgrade,
        workers.workers,
        workers.worker_sizes,
        workers.worker_ticks,
    )
}


def main(
    scenarios: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(SCENARIOS)}.")] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    scale: Annotated[float, typer.Option(min=0.01, help="Multiplies every count, for a quick look.")] = 1,
    results: Path = Path("bench-results"),
) -> None:
    if unknown := set(scenarios or ()) - SCENARIOS.keys():
        raise typer.BadParameter(
            f"there is no scenario {', '.join(sorted(unknown))}; choose from {', '.join(SCENARIOS)}"
        )
    # Some scenarios run the operator's loops in this process.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    with own_sandbox(node=node_obstacle() is None) as box, tempfile.TemporaryDirectory() as scratch:
        asyncio.run(_measure(box, scenarios or list(SCENARIOS), Path(scratch), results, rounds, scale))
    print(report.table(measured := Results(results)))
    if "burst/rota" in measured:
        from benchmarks.plot import draw  # Only `make bench` installs matplotlib.

        draw(measured, results / "burst.png")


async def _measure(
    box: Sandbox, names: Sequence[str], scratch: Path, results: Path, rounds: int, scale: float
) -> None:
    for name in names:
        print(f"{name}: {SCENARIOS[name].__doc__}", flush=True)
        async with Api(box.kubeconfig) as api:
            record = Recorder(results, name)
            harness = Harness(box=box, api=api, record=record, scratch=scratch, rounds=rounds, scale=scale)
            await harness.prepare()
            await SCENARIOS[name](harness)
            await harness.restart_controllers()


if __name__ == "__main__":
    typer.run(main)
