"""Follows new objects, and marks pods as succeeded in place of a kubelet."""

import threading
from collections.abc import Callable
from contextlib import suppress

from sandbox.client import Client, Json, RefusedError, path_of


def on_each_added(client: Client, path: str, see: Callable[[Json], None]) -> None:
    """Call the function, in a thread of its own, for each object that is created at this path from now on."""

    def follow(version: str) -> None:
        with suppress(OSError, ValueError, KeyError):  # The watch breaks when the cluster stops.
            # The server ends a watch whose reader is slow, and another must go on from the same place.
            while True:
                for event in client.watch(path, resourceVersion=version):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] == "ADDED":
                        see(event["object"])

    threading.Thread(
        target=follow, args=[client.get(path)["metadata"]["resourceVersion"]], daemon=True
    ).start()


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
