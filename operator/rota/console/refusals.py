"""Says in plain words what RBAC does not allow the user, before or after a request."""

import re
from typing import Literal

from aiohttp import web

from rota.client.cluster import find_kind
from rota.console.params import CLIENT, NO_LIVE_LOGS, RequestParams, ValidName
from rota.resources.base import GROUP

routes = web.RouteTableDef()

_NOUNS = {
    "jobs": "Jobs",
    "jobflows": "flows",
    "jobschedules": "schedules",
    "jobcalendars": "calendars",
    "jobpools": "pools",
    "jobtriggers": "triggers",
    "jobruns": "runs",
    "jobflowruns": "cycles",
    "jobruns/log": "stored logs",
    "pods/log": "live logs",
}
_VERBS = {"get": "read", "create": "start", "patch": "change"}
# The first is how the API server words a refusal, and the second is how the read API does.
_REFUSALS = (
    re.compile(
        r'User ".*" cannot (\w+) resource "([\w/]+)".*? (?:in the namespace "(.+?)"|at the cluster scope)'
    ),
    re.compile(
        rf"\S+ may not (\w+) (\w+\.{re.escape(GROUP)}(?:/log)?) in (?:the namespace ([-a-z0-9]+)|all namespaces)(?:;|$)"
    ),
)


class IntentParams(RequestParams):
    intent: Literal["start", "stop", "prioritize", "repair", "pause", "resume", "follow"]
    kind: Literal["Job", "JobFlow", "JobSchedule"] = "Job"
    namespace: ValidName
    name: ValidName | None = None


def in_plain_words(message: str) -> str:
    """Rewords a refusal by RBAC, and leaves any other message as it is."""
    for pattern in _REFUSALS:
        if found := pattern.search(message):
            verb, resource, namespace = found.groups()
            return _sentence(_VERBS.get(verb, verb), verb, resource.replace(f".{GROUP}", ""), namespace)
    return message


def _sentence(intent: str, verb: str, resource: str, namespace: str | None) -> str:
    where = namespace or "all namespaces"
    return (
        f"You may not {intent} {_NOUNS.get(resource, resource)} in {where}. That needs {verb} on {resource}."
    )


@routes.get("/refusal")
async def refusal(request: web.Request) -> web.Response:
    """Replies with the reason why the user may not do this, or with null."""
    params = IntentParams.from_query(request)
    intent: str = params.intent
    if intent == "follow":
        if NO_LIVE_LOGS in request:
            return web.json_response(request[NO_LIVE_LOGS])
        intent, verb, group, resource = "read", "get", "", "pods/log"
    else:
        of_run = "JobFlowRun" if params.kind == "JobFlow" else "JobRun"
        kind = params.kind if intent in ("pause", "resume") else of_run
        verb, group, resource = "create" if intent == "start" else "patch", GROUP, find_kind(kind).plural
    name = None if intent == "start" else params.name
    allowed = await request[CLIENT].may(verb, resource, group=group, name=name, namespace=params.namespace)
    return web.json_response(None if allowed else _sentence(intent, verb, resource, params.namespace))
