"""Adds the console's pages and their routes to a server. `rota console` and the gateway both use it."""

from collections.abc import Iterable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Middleware

from rota.console import actions, details, guards, logs, on_call, overview, refusals, session, triggers
from rota.console.replies import errors_as_json

ROUTES = (
    *overview.routes,
    *on_call.routes,
    *details.routes,
    *triggers.routes,
    *actions.routes,
    *refusals.routes,
    *session.routes,
)

_STATIC = Path(__file__).parent / "static"


def add_pages(app: web.Application, guard: Middleware, own_routes: Iterable[web.RouteDef]) -> None:
    """`guard` must refuse a stranger's request, and give any other its CLIENT. `own_routes` must have /session."""
    api = web.Application(middlewares=[guard, errors_as_json])
    api.add_routes([*own_routes, *logs.routes])
    api.add_routes(web.route(route.method, route.path, route.handle) for route in ROUTES)
    app.add_routes([web.get("/", _index), web.static("/static", _STATIC)])
    app.add_subapp("/api", api)
    app.on_response_prepare.append(guards.add_headers)


async def _index(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")
