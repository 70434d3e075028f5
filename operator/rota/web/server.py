"""Builds the HTTP application from all routes."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

from rota.kube.api import ApiError
from rota.store.session import DatabaseError
from rota.telemetry import metrics
from rota.web import probes, read, release, report, scrape, status
from rota.web.services import SERVICES, Services, refusal
from rota.web.shares import OverLimitError

# A caller that repeats a refused request at once would otherwise keep the leader's event loop busy.
_REFUSAL_DELAY_SECONDS = 0.1


@web.middleware
async def _over_limit_as_429(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except OverLimitError as error:
        metrics.HTTP_REFUSALS.labels(error.limit).inc()
        await asyncio.sleep(_REFUSAL_DELAY_SECONDS)
        raise refusal(web.HTTPTooManyRequests, str(error), **{"Retry-After": "1"}) from None
    except web.HTTPUnauthorized:
        await asyncio.sleep(_REFUSAL_DELAY_SECONDS)
        raise


@web.middleware
async def _unavailable_as_503(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (ApiError, DatabaseError) as error:
        metrics.DATABASE_ERRORS.inc(isinstance(error, DatabaseError))
        server = "the API server" if isinstance(error, ApiError) else "the database"
        raise refusal(
            web.HTTPServiceUnavailable,
            f"Rota cannot use {server} just now; try again",
            **{"Retry-After": "1"},
        ) from error


def application(services: Services) -> web.Application:
    app = web.Application(
        middlewares=[_over_limit_as_429, _unavailable_as_503], client_max_size=report.MAX_BODY_BYTES
    )
    app[SERVICES] = services
    app.add_routes(
        [*probes.routes, *read.routes, *release.routes, *report.routes, *scrape.routes, *status.routes]
    )
    return app
