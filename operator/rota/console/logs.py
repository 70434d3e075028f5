"""Streams an attempt's log as lines of JSON: a line for each chunk, and a last line that says how it ended."""

import json
from collections.abc import Mapping
from contextlib import aclosing, suppress

from aiohttp import web

from rota.client import RotaError
from rota.console.details import AttemptParams
from rota.console.params import CLIENT
from rota.console.refusals import in_plain_words

routes = web.RouteTableDef()


class LogParams(AttemptParams):
    follow: bool = False
    tail: int | None = None


@routes.get("/log")
async def log(request: web.Request) -> web.StreamResponse:
    params = LogParams.from_query(request).model_dump()
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    # A reset connection only means that the user has left the page.
    with suppress(ConnectionResetError):
        await response.prepare(request)
        try:
            async with aclosing(request[CLIENT].logs(params.pop("name"), **params)) as chunks:
                async for chunk in chunks:
                    await _send(response, chunk.model_dump())
        except RotaError as error:
            await _send(response, {"end": True, "error": in_plain_words(str(error))})
        else:
            await _send(response, {"end": True})
    return response


async def _send(response: web.StreamResponse, line: Mapping[str, object]) -> None:
    await response.write(json.dumps(line).encode() + b"\n")
