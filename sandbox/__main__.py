"""Keep a cluster up until Ctrl-C."""

import argparse
import signal
import sys
from contextlib import suppress
from functools import partial

from sandbox import Sandbox, SandboxError
from sandbox.handing_over import hand_over


def serve(*, node: bool) -> None:
    say = partial(print, flush=True)
    with Sandbox.start(node=node, progress=say) as box, box.published() as kubeconfig:
        client = hand_over(box, kubeconfig)
        say("\nIn another terminal:\n")
        say(f"  export KUBECONFIG={client}/kubeconfig")
        say(f'  export PATH="{client}:$PATH"')
        say("  kubectl get namespaces\n")
        say("Ctrl-C stops the cluster and deletes its data.")
        signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sandbox", description=__doc__)
    parser.add_argument("--no-node", action="store_true", help="run no pods, and so need no root")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            serve(node=not arguments.no_node)
    except SandboxError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
