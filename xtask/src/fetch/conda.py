"""Installs a conda-forge package and what it needs: conda.py SPEC PREFIX SCRATCH."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def fetch(spec: str, prefix: Path, scratch: Path) -> None:
    records = await solve(
        [os.environ.get("KERF_CONDA_CHANNEL", "conda-forge")],
        [spec],
        gateway=Gateway(cache_dir=scratch / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, cache_dir=scratch / "packages", show_progress=False)


asyncio.run(fetch(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
# Rattler's threads can abort the interpreter while it shuts down.
os._exit(0)
