"""Tests which times `rota backfill` runs again."""

from tests.support.objects import instant, run, schedule, unplaced_job

DAYS = "--from 2024-03-01 --to 2024-03-02"


def states(rota, arguments):
    return [
        (item["name"].partition("-backfill-")[2], item["outcome"]) for item in rota.json(arguments)["items"]
    ]


def end(space, name, exit_code):
    space.end_pod(space.pod_of(name), exit_code)
    space.finished(name)


def two_schedules(space):
    space.apply(unplaced_job("export", concurrency={"policy": "Allow"}, parameters=[{"name": "REGION"}]))
    for region in ("eu", "us"):
        space.apply(schedule(region, "export", cron="@daily", parameters={"REGION": region}))


def test_a_backfill_repeats_the_times_that_failed_and_no_others(space, rota):
    two_schedules(space)
    rota(f"backfill eu {DAYS}")
    end(space, "eu-backfill-20240301-000000", 0)
    end(space, "eu-backfill-20240302-000000", 1)

    assert states(rota, f"backfill eu {DAYS}") == [
        ("20240301-000000", "ran"),
        ("20240302-000000-2", "created"),
    ]
    assert states(rota, f"backfill eu {DAYS}") == [
        ("20240301-000000", "ran"),
        ("20240302-000000-2", "exists"),
    ]
    end(space, "eu-backfill-20240302-000000-2", 1)
    space.delete("jobruns", "eu-backfill-20240302-000000-2")
    assert states(rota, f"backfill eu {DAYS} --missing")[1] == ("20240302-000000-3", "created")


def test_again_runs_every_time_as_often_as_it_is_given(space, rota):
    two_schedules(space)
    for suffix in ("", "-2", "-3"):
        names = [f"2024030{day}-000000{suffix}" for day in (1, 2)]
        assert states(rota, f"backfill eu {DAYS} --again") == [(name, "created") for name in names]
        end(space, f"eu-backfill-{names[0]}", 0)
    assert len(space.list("jobruns")) == 6


def test_only_a_run_of_the_same_schedule_or_with_its_parameters_covers_a_time(space, rota):
    two_schedules(space)
    rota(f"backfill eu {DAYS}")
    space.apply(run("by-hand", "export", scheduledTime="2024-03-02T00:00:00Z", parameters={"REGION": "us"}))
    end(space, "eu-backfill-20240301-000000", 0)
    end(space, "by-hand", 0)

    assert [outcome for _, outcome in states(rota, f"backfill us {DAYS}")] == ["created", "ran"]


def test_a_time_that_history_may_have_forgotten_is_not_guessed_to_be_missing(space, rota):
    history = {"retention": "1s"}
    space.apply(unplaced_job("export", history=history))
    created = space.apply(schedule("often", "export", every="1s"))["metadata"]["creationTimestamp"]
    space.wait("jobschedules", "often", lambda status: "lastSkip" in status and created < instant(-4))

    command = f"backfill often --from {created} --to now"
    assert "history.retention" in rota(command, exits=1).stderr
    assert {outcome for _, outcome in states(rota, f"{command} --again --dry-run")} == {"created"}
