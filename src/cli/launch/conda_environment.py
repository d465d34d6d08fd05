"""Installs conda-forge packages with rattler: conda_environment.py FOLDER FINAL_FOLDER SPEC...

The files go into FOLDER, and are made to work once that has been renamed to FINAL_FOLDER.
"""

import asyncio
import os
import sys

import rattler


async def install(folder: str, final_folder: str, specs: list[str]) -> None:
    packages = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, folder, alternative_target_prefix=final_folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(install(sys.argv[1], sys.argv[2], sys.argv[3:]))
    except KeyboardInterrupt:
        status = 1
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        status = 1
    # Rattler's threads can crash an interpreter that is shutting down.
    os._exit(status)
