"""Writes docs/variables.md."""

from generators.markdown import escaped, page, table
from rota.policy.launch import variable_texts

_INTRODUCTION = """\
Rota gives these environment variables to every container of a run's pod, before the template's own. A worker's
function or command gets them too. For the settings of the operator itself, see
[Configuration](configuration.md)."""

_PARAMETERS = """\
Each parameter is a variable of its own name. A task's value of more than 32,768 characters is too large for
that, so the pod has no variable `NAME`, but a file whose path is in `NAME_FILE`. A [notified
Job](notifications.md) gets the notification as JSON, in its parameter `NOTIFICATION`."""

SECTIONS = (
    ("Every attempt", "", variable_texts.OF_EVERY_ATTEMPT),
    ("Parameters, and variables that are not always set", _PARAMETERS, variable_texts.OF_SOME_ATTEMPTS),
    ("Tasks", "The runs of a [flow](flows.md) also get these.", variable_texts.OF_TASKS),
    (
        "A worker's pod",
        "The pod of a [JobWorker](workers.md) gets these and `ROTA_NODE`. Its functions and commands inherit them.",
        variable_texts.OF_WORKER_PODS,
    ),
    (
        "Attempts without a pod of their own",
        "An attempt on a worker or in a local run has files of its own, which these variables name.",
        variable_texts.OF_PROCESSES,
    ),
    ("Local runs", "Only [`rota local`](local.md) sets these.", variable_texts.OF_LOCAL_RUNS),
    (
        "Settings of the SDK",
        "You may set these in a template, for [the SDK](sdk.md).",
        variable_texts.SDK_SETTINGS,
    ),
)


def variables_page() -> str:
    blocks = [_INTRODUCTION]
    for title, introduction, variables in SECTIONS:
        rows = [(f"`{name}`", escaped(meaning)) for name, meaning in variables.items()]
        blocks += [f"## {title}", introduction, table(("Variable", "Value"), rows)]
    return page("Variables", blocks, source="operator/rota/policy/launch/variable_texts.py")
