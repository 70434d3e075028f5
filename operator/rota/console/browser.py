"""Opens the console in the user's browser."""

import html
import os
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def has_desktop() -> bool:
    """Whether a graphical browser is likely to exist.

    Without one, Python would start a text browser in the terminal.
    """
    return sys.platform != "linux" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


@contextmanager
def open_link(link: str) -> Iterator[None]:
    """Opens the link in the browser, through a private file that redirects to it.

    The link holds the key, and every user of the machine can read a command line.
    """
    with TemporaryDirectory(prefix="rota-console-") as directory:
        page = Path(directory, "open.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(link)}">')
        # Use a thread, because the commands of some browsers return only when the window is closed.
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
