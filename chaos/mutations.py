"""Makes copies of the operator that each lack one safeguard, to prove that a campaign notices the difference."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from chaos.campaign import Plan
from chaos.checker import Rule
from chaos.faults import MAJOR, MINOR
from chaos.operators import SOURCE


@dataclass(frozen=True)
class Mutation:
    name: str
    file: str
    original: str
    mutated: str
    faults: tuple[str, ...]
    """The names of the faults that the safeguard protects against."""
    breaks: Rule

    def plan(self, directory: Path, seed: int) -> Plan:
        major, minor = ([fault for fault in faults if fault.name in self.faults] for faults in (MAJOR, MINOR))
        return Plan(seed, 8, major, minor, source=self.copy_into(directory), rest_seconds=20)

    def copy_into(self, directory: Path) -> Path:
        source = Path(shutil.copytree(SOURCE, directory / "operator"))
        text = (path := source / "rota" / self.file).read_text()
        if text.count(self.original) != 1:
            raise ValueError(f"{self.file} no longer has this once: {self.original}")
        path.write_text(text.replace(self.original, self.mutated))
        return source


MUTATIONS = (
    Mutation(
        "term-check",
        "store/leader.py",
        " AND term = %(term)s AND xmin::text = %(written)s FOR SHARE",
        "",
        ("take the Lease unnoticed",),
        Rule.STALE_LEADER,
    ),
    Mutation(
        "unique-key",
        "policy/runs/names.py",
        "digest(namespace, seed)",
        "digest(namespace, seed, str(__import__('os').getpid()))",
        ("kill", "restore an older dump"),
        Rule.DOUBLED,
    ),
    Mutation(
        "fixed-pod-names",
        "policy/launch/pod_builder.py",
        '"name": attempt.pod_name,',
        '"generateName": attempt.pod_name,',
        ("lose the reply to create", "kill after create"),
        Rule.SECOND_POD,
    ),
)
