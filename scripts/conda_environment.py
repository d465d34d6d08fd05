"""The part of conda_install.sh that needs rattler: conda_environment.py FOLDER SPEC..."""

import asyncio
import os
import sys

import rattler


async def install(folder: str, specs: list[str]) -> None:
    packages = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, target_prefix=folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    # Rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
