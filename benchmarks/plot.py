"""Plots how soon Rota, CronJob and the bare client create the pods of a thousand ticks."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import Results

_CASES = {
    "Bare client": "burst/bare",
    "Rota": "burst/rota",
    "CronJob, tuned": "burst/tuned",
    "CronJob, default": "default-cronjob/default",
}


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for label, case in _CASES.items():
        if case in results:
            rounds = sorted(results.rounds(case), key=lambda measurement: measurement["p99"])
            curve, count = (rounds[len(rounds) // 2][name] for name in ("curve", "count"))
            axes.plot(curve, [count * step / (len(curve) - 1) for step in range(len(curve))], label=label)
    axes.set(xscale="log", xlabel="Seconds since the due time", ylabel="Pods created")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=130)
