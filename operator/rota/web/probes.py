"""The liveness and readiness probes. They need no token."""

from aiohttp import web

from rota.web.services import SERVICES

routes = web.RouteTableDef()


@routes.get("/healthz")
async def live(request: web.Request) -> web.Response:
    return _probe_response(request.app[SERVICES].why_not_live())


@routes.get("/readyz")
async def ready(request: web.Request) -> web.Response:
    return _probe_response(request.app[SERVICES].why_not_ready())


def _probe_response(problem: str | None) -> web.Response:
    return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")
