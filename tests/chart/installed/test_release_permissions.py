"""Tests the chart's roles and admission policies on a cluster."""

import json

from tests.chart.installed.shared import HOME, MARKS, bind, may
from tests.support.objects import instant, job, resource, run
from tests.support.waiting import eventually

pytestmark = MARKS


def test_the_roles_give_what_they_say_and_no_more(release, space):
    for role in ("view", "edit", "admin", "rota-run"):
        bind(space, role, role)
    operator, logs = f"system:serviceaccount:{HOME}:rota", ("jobruns.rota.dev", "--subresource=log")
    allowed = [
        ("view", "list", "jobschedules.rota.dev"),
        ("view", "get", *logs),
        ("edit", "create", "jobs.rota.dev"),
        ("admin", "patch", "jobruns.rota.dev"),
        ("rota-run", "create", "jobruns.rota.dev"),
    ]
    refused = [
        ("view", "create", "jobruns.rota.dev"),
        ("edit", "patch", "jobruns.rota.dev", "--subresource=status"),
        ("rota-run", "create", "jobs.rota.dev"),
        ("rota-run", "patch", "jobruns.rota.dev"),
        ("rota-run", "get", *logs),
        ("view", "get", "services/other", "--subresource=proxy"),
        (operator, "get", "secrets"),
        (operator, "patch", "jobs.rota.dev"),
    ]

    eventually(lambda: all(may(space, *permission) for permission in allowed))
    assert [permission for permission in refused if may(space, *permission)] == []


def test_a_false_requested_by_is_refused(release, space):
    def create(user, name, **spec):
        body = json.dumps(run(name, "absent", **spec))
        return space.kubectl("create", f"--as={user}", "-f", "-", input=body, check=False).stderr

    def stop(user, how, **names):
        patch = json.dumps({"spec": {"stop": how, "stopRequestedBy": names}})
        return space.kubectl(
            "patch", f"--as={user}", "rrun/own", "--type=merge", "-p", patch, check=False
        ).stderr

    bind(space, "edit", "ana", "ben", "portal")
    eventually(lambda: may(space, "ana", "create", "jobruns.rota.dev"))

    assert "requestedBy must be your own username, ana, or be left out" in create(
        "ana", "a", requestedBy="ben"
    )
    assert create("ana", "own", requestedBy="ana") == create("ana", "unsigned") == ""
    assert create("portal", "for-ben", requestedBy="ben") == ""
    assert stop("ana", "IfQueued", ifQueued="ana") == ""
    assert "stopRequestedBy must be your own username, ben" in stop("ben", "Graceful", graceful="ana")
    assert stop("ben", "Graceful", graceful="ben") == ""
    space.kubectl("patch", "--as=ben", "rrun/own", "--type=merge", "-p", '{"spec": {"stop": "Force"}}')
    assert space.finished("own")["phase"] == "Stopped"


def test_a_false_name_in_a_pause_a_resume_or_a_priority_is_refused(release, space):
    def annotate(user, target="rjob/work", **annotations):
        pairs = [
            f"rota.dev/{name.replace('_', '-')}{'-' if text is None else f'={text}'}"
            for name, text in annotations.items()
        ]
        return space.kubectl("annotate", f"--as={user}", "--overwrite", target, *pairs, check=False).stderr

    def patch_run(user, **spec):
        options = ("--type=merge", "-p", json.dumps({"spec": spec}))
        return space.kubectl("patch", f"--as={user}", "rrun/r", *options, check=False).stderr

    bind(space, "edit", "ana", "ben")
    space.apply(job("work"), run("r", "absent"))
    eventually(lambda: may(space, "ben", "patch", "jobs.rota.dev"))

    for until, by in (("paused_until", "paused_by"), ("maintenance_until", "maintenance_by")):
        assert "must be your own username, ben" in annotate("ben", **{until: instant(99), by: "ana"})
        assert annotate("ana", **{until: instant(99), by: "ana"}) == annotate("ben", other="x") == ""
        assert "must be your own username, ben" in annotate("ben", **{until: instant(999)})
        assert annotate("ben", **{until: instant(999), by: None}) == annotate("ana", **{until: None}) == ""
    assert "must be your own username" in annotate("ben", resumed_by="2027 ana")
    assert "must be your own username" in annotate("ben", "rrun/r", prioritized_by="2 ana ben")
    assert annotate("ana", resumed_by="2027 ana") == annotate("ana", "rrun/r", prioritized_by="2 ana") == ""
    assert patch_run("ben", priority=3) == patch_run("ana", stopRequestedBy={"force": "ana"}) == ""
    assert "names someone else for this stop" in patch_run("ben", stop="Force")


def test_only_an_approver_of_that_flow_may_decide_and_never_on_a_new_object(release, space):
    def decide(user, **fields):
        patch = json.dumps({"spec": {"actions": [{"task": "a", "action": "Reject", **fields}]}})
        return space.kubectl(
            "patch", f"--as={user}", "rcycle/c", "--type=merge", "-p", patch, check=False
        ).stderr

    bind(space, "edit", "ana", "ben")
    bind(space, "rota-approve", "cleo")
    space.kubectl(
        "create", "role", "other", "--verb=get", "--resource=jobflows.rota.dev", "--resource-name=other"
    )
    space.kubectl(
        "patch",
        "role",
        "other",
        "--type=json",
        "-p",
        '[{"op": "add", "path": "/rules/0/verbs/-", "value": "approve"}]',
    )
    space.kubectl("create", "rolebinding", "other", "--role=other", "--user=ben")
    tasks = [{"name": "a", "approval": {}, "template": job("any")["spec"]["template"]}]
    space.apply(resource("JobFlow", "f", {"tasks": tasks}), resource("JobFlowRun", "c", {"flowName": "f"}))
    space.ready("jobflows", "f")
    space.wait("jobflowruns", "c", reason="AwaitingApproval")
    eventually(lambda: may(space, "cleo", "patch", "jobflowruns.rota.dev"))

    for user in ("ana", "ben"):
        assert "need the verb approve on the JobFlow f" in decide(user, requestedBy=user)
    assert "requestedBy is required" in decide("cleo")
    assert "your own username" in decide("cleo", requestedBy="ana")
    assert decide("cleo", requestedBy="cleo") == ""
    assert space.finished("c", "jobflowruns")["reason"] == "Rejected"
    approved = {"flowName": "f", "actions": [{"task": "a", "action": "Approve", "requestedBy": "ana"}]}
    body = json.dumps(resource("JobFlowRun", "new", approved))
    assert (
        "a new JobFlowRun cannot"
        in space.kubectl("create", "--as=ana", "-f", "-", input=body, check=False).stderr
    )


def test_only_an_author_of_jobs_may_write_an_inline_template_or_a_workspace(space):
    def apply(user, name, **spec):
        body = json.dumps(resource("JobFlow", name, {"tasks": [{"name": "a", "jobName": "absent"}]} | spec))
        return space.kubectl("apply", f"--as={user}", "-f", "-", input=body, check=False).stderr

    space.kubectl("create", "role", "flows", "--verb=get,create,patch", "--resource=jobflows.rota.dev")
    space.kubectl("create", "rolebinding", "flows", "--role=flows", "--user=flo")
    bind(space, "edit", "ana")
    eventually(
        lambda: may(space, "ana", "create", "jobs.rota.dev") and may(space, "flo", "create", "jobflows")
    )
    inline = [{"name": "b", "template": job("any")["spec"]["template"]}]
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
    workspace = {"mountPath": "/work", "volumeClaimTemplate": claim}

    assert apply("flo", "f") == ""
    for powerful in ({"tasks": inline}, {"finally": inline}, {"workspace": workspace}):
        assert "only if you may also create Jobs" in apply("flo", "f", **powerful)
    assert apply("ana", "f", tasks=inline, workspace=workspace) == ""
    assert apply("flo", "f", tasks=inline, workspace=workspace, description="edited") == ""
    space.apply(resource("JobFlowRun", "c", {"flowName": "f"}))
    eventually(lambda: space.list("persistentvolumeclaims"))
    space.delete("jobflowruns", "c")


def test_only_newly_appended_actions_must_be_the_callers(space):
    def append(user, named):
        action = {"task": "load", "action": "Release", "requestedBy": named}
        patch = json.dumps([{"op": "add", "path": "/spec/actions/-", "value": action}])
        return space.kubectl(
            "patch", f"--as={user}", "rcycle/long", "--type=json", "-p", patch, check=False
        ).stderr

    bind(space, "edit", "ana", "ben")
    eventually(lambda: may(space, "ana", "create", "jobflowruns.rota.dev"))
    # This is nearly as many as a cycle may have. The policy must stay within the API server's cost budget.
    actions = [{"task": "load", "action": "Release", "requestedBy": "ana"}] * 998
    cycle = json.dumps(resource("JobFlowRun", "long", {"flowName": "absent", "actions": actions}))

    assert (
        "your own username, ben"
        in space.kubectl("create", "--as=ben", "-f", "-", input=cycle, check=False).stderr
    )
    space.kubectl("create", "--as=ana", "-f", "-", input=cycle)
    assert "your own username, ben" in append("ben", "ana")
    assert append("ben", "ben") == append("ana", "ana") == ""
    space.delete("jobflowruns", "long")
