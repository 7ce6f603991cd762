"""Unpacks conda-forge packages, without their dependencies, into a folder of the build.

Usage: fetch_packages.py PREFIX SPEC...
"""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, Subdir, install


async def fetch(prefix: Path, specs: list[str]) -> None:
    gateway = Gateway()
    records = []
    for spec in specs:
        found = await gateway.query(
            ["conda-forge"], [Subdir.current(), Subdir("noarch")], [spec], recursive=False
        )
        candidates = [record for channel in found for record in channel]
        if not candidates:
            raise SystemExit(f"conda-forge has no package that matches '{spec}' for this platform")
        records.append(max(candidates, key=lambda record: (record.version, record.build_number)))
    await install(records, prefix, show_progress=False, execute_link_scripts=False)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]), sys.argv[2:]))
    # rattler's worker threads can crash an interpreter that shuts down under them.
    os._exit(0)
