"""Adds the console to the gateway, with the routes for signing in and out."""

import re
import secrets
from datetime import timedelta

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from rota.client.errors import as_client_errors
from rota.console import guards
from rota.console.application import add_pages
from rota.console.params import ALL_NAMESPACES_PARAM, CLIENT, NO_LIVE_LOGS
from rota.console.replies import error_reply, reply
from rota.gateway.client import GatewayClient
from rota.gateway.settings import GatewaySettings
from rota.gateway.sign_in.cookies import CookieTooLargeError, SealedCookie
from rota.gateway.sign_in.namespaces import ReadableNamespaces
from rota.gateway.sign_in.provider import CALLBACK_PATH, Provider, SignInError
from rota.gateway.sign_in.user_client import WHY_NO_LIVE_LOGS, UserClient
from rota.telemetry import metrics

log = structlog.get_logger()

_SIGN_IN_PATH = "/auth/sign-in"
_TIME_TO_SIGN_IN = timedelta(minutes=10)
# Only one of the console's own pages can follow the sign-in, so that a link cannot lead to another site.
_PAGE = re.compile(r"#/[!-~]{0,1000}")


def add_console(app: web.Application, client: GatewayClient, settings: GatewaySettings) -> None:
    sign_in = _SignIn(client, settings)
    app.add_routes([web.get(_SIGN_IN_PATH, sign_in.begin), web.get(CALLBACK_PATH, sign_in.finish)])
    own_routes = [web.get("/session", sign_in.describe_session), web.post("/sign-out", sign_in.sign_out)]
    add_pages(app, sign_in.signed_in_only, own_routes)


class _SignIn:
    def __init__(self, client: GatewayClient, settings: GatewaySettings) -> None:
        self._client, self._origin, self._provider = client, settings.origin, Provider(settings)
        self._namespaces = ReadableNamespaces(client.api, settings.watch_namespaces)
        secret = settings.session_key.get_secret_value()
        self._session = SealedCookie("rota-session", secret, settings.session_duration)
        self._attempt = SealedCookie("rota-sign-in", secret, _TIME_TO_SIGN_IN)

    @web.middleware
    async def signed_in_only(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site's page cannot add a header without the gateway's consent, which it never gives.
        if (
            guards.KEY_HEADER not in request.headers
            or request.headers.get("Origin", self._origin) != self._origin
        ):
            return error_reply(403, f"the console answers only its own pages at {self._origin}")
        if (user := self._session.read(request)) is None:
            return web.json_response({"message": "Sign in to go on.", "signIn": _SIGN_IN_PATH}, status=401)
        request[CLIENT], request[NO_LIVE_LOGS] = UserClient(self._client, user), f"{WHY_NO_LIVE_LOGS}."
        return await handler(request)

    async def begin(self, request: web.Request) -> web.Response:
        page = request.query.get("page", "")
        try:
            url, attempt = await self._provider.begin()
        except SignInError as error:
            return _failure(502, str(error))
        response = web.Response(status=303, headers={"Location": url})
        self._attempt.write(response, attempt | {"page": page if _PAGE.fullmatch(page) else "#/"})
        return response

    async def finish(self, request: web.Request) -> web.Response:
        attempt, state = self._attempt.read(request), request.query.get("state", "")
        if attempt is None or not secrets.compare_digest(
            state.encode(errors="replace"), attempt["state"].encode()
        ):
            return _failure(400, "This sign-in has expired, or was not begun in this browser.")
        if "code" not in request.query:
            return _failure(
                403, f"The identity provider refused: {request.query.get('error', 'no reason')[:200]}"
            )
        response = web.Response(status=303, headers={"Location": f"/{attempt['page']}"})
        try:
            self._session.write(response, user := await self._provider.finish(request.query["code"], attempt))
        except SignInError as error:
            return _failure(403, str(error))
        except CookieTooLargeError:
            return _failure(
                403, "You are in too many groups. Have the identity provider send fewer to this client."
            )
        self._attempt.clear(response)
        log.info("Signed in", user=user["username"])
        metrics.SIGN_INS.labels("succeeded").inc()
        return response

    async def describe_session(self, request: web.Request) -> web.Response:
        rota = request[CLIENT]
        assert isinstance(rota, UserClient)
        with as_client_errors():
            namespaces, everywhere = await self._namespaces.of(rota.rights)
        first = next(iter(namespaces), rota.namespace)
        scope = ALL_NAMESPACES_PARAM if everywhere else first
        session = {"user": await rota.whoami(), "namespace": first, "scope": scope, "namespaces": namespaces}
        return reply(session | {"signIn": _SIGN_IN_PATH})

    async def sign_out(self, _: web.Request) -> web.Response:
        self._session.clear(response := reply({}))
        return response


def _failure(status: int, message: str) -> web.Response:
    log.warning("A sign-in failed", cause=message)
    metrics.SIGN_INS.labels("failed").inc()
    return web.Response(
        status=status, text=f"{message}\n\nOpen the console's address again to try once more.\n"
    )
