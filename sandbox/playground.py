"""Keep a cluster up until Ctrl-C, with Rota's chart installed, the examples running and the console open."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from sandbox import Sandbox, SandboxError
from sandbox.commands import run
from sandbox.handing_over import hand_over

_REPOSITORY = Path(__file__).parents[1]
_ROTA = Path(sys.executable).with_name("rota")

say = partial(print, flush=True)


def install_chart(box: Sandbox, kubeconfig: Path) -> None:
    box.ensure_postgres_image()
    repository, _, tag = box.ensure_rota_image().rpartition(":")
    say("Installing the chart")
    run(
        box.tool("helm"),
        *("install", "rota", _REPOSITORY / "charts/rota", "--namespace=rota-system", "--create-namespace"),
        *(f"--set=image.repository={repository},image.tag={tag}", "--wait", "--timeout=10m"),
        env={"HOME": str(kubeconfig.parent), "KUBECONFIG": str(kubeconfig)},
    )


@contextmanager
def console(kubeconfig: Path) -> Iterator[str]:
    """Serve the console on this machine's loopback, and yield its link."""
    command = [str(_ROTA), "console", "--no-browser", "--all-namespaces"]
    with subprocess.Popen(
        command,
        env={"KUBECONFIG": str(kubeconfig)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            if not (link := process.stdout and process.stdout.readline().strip()):
                raise SandboxError("the console did not start")
            yield link
        finally:
            process.terminate()


def serve() -> None:
    with Sandbox.start(progress=say) as box, box.published() as kubeconfig:
        install_chart(box, kubeconfig)
        box.ensure_python_image()
        box.kubectl("apply", "-f", _REPOSITORY / "examples", "-f", _REPOSITORY / "examples/flows")
        client = hand_over(box, kubeconfig)
        (client / "rota").symlink_to(_ROTA)
        with console(kubeconfig) as link:
            say("\nRota is running the examples. To use kubectl and rota in another terminal, paste:\n")
            say(f'  export KUBECONFIG={client}/kubeconfig PATH="{client}:$PATH"\n')
            say("Then try `rota status`, `rota why hello` or `kubectl get rota`.\n")
            say(f"The console: {link}\n")
            say("Ctrl-C stops the cluster and deletes its data.")
            signal.pause()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            serve()
    except SandboxError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
