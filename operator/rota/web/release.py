"""The route on which the gate of a held pod waits for its release."""

from aiohttp import web

from rota.web.services import SERVICES, bearer_token, refusal

PATH = "/api/v1/release"

# Proxies close a connection that has been silent for long. The gate asks again at once.
_WAIT_SECONDS = 25

routes = web.RouteTableDef()


@routes.get(PATH)
async def wait_for_release(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    if not services.replica.leading():
        raise refusal(web.HTTPServiceUnavailable, "only the leader releases pods; try again")
    caller = await services.callers.pod(bearer_token(request), request.remote)
    if caller is None:
        raise refusal(web.HTTPUnauthorized, "send the pod's token, from /var/run/rota/token")
    pod = services.cache.pods.last_known(caller.name, caller.uid)
    if not (pod and pod.hold):
        raise refusal(web.HTTPConflict, "this pod was not prestarted")
    async with services.waiting_gates.place(caller.name.namespace):
        text = await services.gates.wait(caller.uid, _WAIT_SECONDS)
    return web.Response(text=text) if text else web.Response(status=204)
