"""Restricts the console to the browser that has this session's key, and to the console's own pages.

The key is sent in a header. A cookie would also be sent to every other port of this machine, whoever listens
there.
"""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from rota.client import AsyncClient
from rota.console.params import CLIENT
from rota.console.replies import error_reply

KEY_HEADER = "X-Rota-Key"

# Any port is allowed, because an SSH tunnel may change it. DNS rebinding shows in the host name.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@web.middleware
async def same_origin_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        return error_reply(
            403, "the console answers only as 127.0.0.1 or localhost; open it by one of those names"
        )
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        return error_reply(403, "the console answers only its own pages; open the link that it printed")
    return await handler(request)


def key_required(key: str, rota: AsyncClient) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get(KEY_HEADER, "").encode(errors="replace")
        if not secrets.compare_digest(given, key.encode()):
            return error_reply(
                401, "open the link that rota console printed: it holds the key to this launch"
            )
        request[CLIENT] = rota
        return await handler(request)

    return guard


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers["Cache-Control"] = (
        "no-store" if request.path.startswith(("/api/", "/auth/")) else "no-cache"
    )
