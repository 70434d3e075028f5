"""Converts names that were written for other systems into names that Kubernetes and shells accept."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# This leaves room in a 63-character label for a number that tells two names apart.
_MAX_LABEL = 58
_MAX_VARIABLE = 120
# This leaves room for a task type after the flow's name, in the name of a Job.
_MAX_FLOW = 180
_FLOW_NAME = re.compile(r"[a-z0-9]+((-+|\.)[a-z0-9]+)*")
_TASK_NAME = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def dns_label(text: str, fallback: str) -> str:
    """Converts text into a DNS label. For example, LoadCIFFile becomes load-cif-file."""
    words = re.findall(r"[a-z0-9]+", _WORD_START.sub("-", _ascii(text)).lower())
    return "-".join(words)[:_MAX_LABEL].rstrip("-") or fallback


def flow_name(text: str) -> str:
    return text if _FLOW_NAME.fullmatch(text) and len(text) <= _MAX_FLOW else dns_label(text, "batch")


def task_name(text: str) -> str:
    if _TASK_NAME.fullmatch(text):
        return text
    return re.sub(r"[^\w.-]+", "-", _ascii(text))[:_MAX_LABEL].strip("-_.") or "task"


def variable_name(text: str) -> str:
    """Converts text into an environment variable's name. For example, file.name becomes file_name."""
    name = re.sub(r"\W", "_", text, flags=re.ASCII)[:_MAX_VARIABLE]
    return f"_{name}" if name[0].isdigit() or name.startswith("ROTA_") else name


def unique_names(originals: Iterable[str], convert: Callable[[str], str], separator: str) -> dict[str, str]:
    """Maps each original to a converted name that no other has.

    An original that is already valid keeps its name.
    """
    wanted = {original: convert(original) for original in originals}
    taken = {name for original, name in wanted.items() if name == original}
    clashes: Counter[str] = Counter()
    for original, base in wanted.items():
        if base != original:
            while wanted[original] in taken:
                clashes[base] += 1
                wanted[original] = f"{base}{separator}{clashes[base] + 1}"
            taken.add(wanted[original])
    return wanted
