"""Prints the verdict of a command that has several requirements."""

from collections.abc import Mapping


def print_requirements(requirements: Mapping[str, bool]) -> bool:
    """Print each line with whether its requirement was met, and return whether all were."""
    for line, is_met in requirements.items():
        print(f"{'met  ' if is_met else 'UNMET'} {line}", flush=True)
    return all(requirements.values())
