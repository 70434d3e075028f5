"""Ends the runs of unplaced Jobs in chosen ways."""

from tests.support.objects import run


def play(space, name, job_name, exit_code=0, message="", *, image_id="", **spec):
    space.apply(run(name, job_name, **spec))
    space.end_pod(space.pod_of(name), exit_code, message, image_id=image_id)
    return space.finished(name)


def rows_of(rota, topic, options=""):
    return [row for row in rota.json(f"report {options}")["items"] if row["topic"] == topic]


def arguments_of(row):
    return row["command"].removeprefix("rota ")
