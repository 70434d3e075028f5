"""Installs programs from conda-forge with py-rattler, so that nobody needs conda."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler

from sandbox import cache
from sandbox.errors import SandboxError


def environment(prefix: Path, specs: Sequence[str], progress: cache.Progress) -> Path:
    def fill(target: Path) -> None:
        progress(f"Downloading {prefix.name} (once)")
        install(target, specs)

    return cache.once(prefix, fill)


def install(target: Path, specs: Sequence[str], *, seen_as: Path | None = None) -> None:
    """Install into `target`. `seen_as` is where the files will lie when they are run, if elsewhere."""
    # Use a separate thread, because the caller may be inside an event loop.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, _install(target, specs, seen_as)).result()
        except Exception as error:  # rattler's exceptions share no base class.
            reason = " ".join(str(error).split())[:300]
            raise SandboxError(f"cannot install {', '.join(specs)} from conda-forge: {reason}") from error


async def _install(target: Path, specs: Sequence[str], seen_as: Path | None) -> None:
    downloads = cache.root() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        target,
        cache_dir=downloads / "packages",
        show_progress=False,
        alternative_target_prefix=seen_as,
    )
