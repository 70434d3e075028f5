"""Follows new objects, and marks pods as succeeded in place of a kubelet."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from sandbox import SandboxError
from sandbox.client import Client, Json, RefusedError, path_of


def on_each_added(client: Client, path: str, see: Callable[[Json], None]) -> None:
    """Call the function, in a thread of its own, for each object that is created at this path from now on."""

    added = SimpleQueue[Json]()

    def follow(version: str) -> None:
        with suppress(OSError, ValueError):  # The watch breaks when the cluster stops.
            # The server ends a watch whose reader is slow, and another must go on from the same place.
            while True:
                for event in client.watch(path, resourceVersion=version):
                    if event["type"] == "ERROR":
                        raise SandboxError(f"the watch on {path} has missed events: {event['object']}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] == "ADDED":
                        added.put(event["object"])

    def handle() -> None:
        """Work apart from the watch, which would otherwise fall behind further than the server remembers."""
        with suppress(OSError):
            while True:
                see(added.get())

    version = client.get(path)["metadata"]["resourceVersion"]
    threading.Thread(target=follow, args=[version], daemon=True).start()
    threading.Thread(target=handle, daemon=True).start()


def variables_of(pod: Json) -> dict[str, str]:
    return {entry["name"]: entry.get("value", "") for entry in pod["spec"]["containers"][0].get("env", ())}


def succeed(client: Client, pod: Json) -> None:
    metadata = pod["metadata"]
    created = metadata["creationTimestamp"]
    state = {"terminated": {"exitCode": 0, "startedAt": created, "finishedAt": created}}
    container = {
        "name": "main",
        "image": "",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": state,
    }
    patch = {"status": {"phase": "Succeeded", "containerStatuses": [container]}}
    path = path_of("pods", metadata["namespace"], f"{metadata['name']}/status")
    with suppress(RefusedError):
        client.send("PATCH", path, patch, "application/merge-patch+json")
