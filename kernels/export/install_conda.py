"""Installs a conda package where conda is not: install_conda.py CHANNEL PACKAGE FOLDER."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(channel: str, package: str, folder: str) -> None:
    records = await solve([channel], [package], virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    # With rattler loaded, Python's normal shutdown sometimes crashes, after a successful install.
    os._exit(0)
