"""Programs from conda-forge, which starts no service on the machine when it installs one.

The client is the `rattler` library from the project's own environment, so the machine needs none.
"""

import asyncio
import fcntl
import os
import shutil
from pathlib import Path

import rattler

from tests.harness import unsealed
from tests.harness.cache import CACHE_DIR

CHANNEL = "conda-forge"


def programs(outside, *packages):
    """The directory that has the programs of `packages`. Any user can run them."""
    home = CACHE_DIR / "conda"
    prefix = home / "+".join(packages).replace("=", "-")
    home.mkdir(exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            unsealed.call(outside, _install, prefix, *packages)
            (prefix / "installed").touch()
    return prefix / "bin"


def _install(prefix, *packages):
    downloads = Path(prefix).with_name("downloads")

    async def install():
        index = rattler.Gateway(cache_dir=downloads / "index")
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve([CHANNEL], packages, index, virtual_packages=machine)
        await rattler.install(records, prefix, downloads / "packages", show_progress=False)

    asyncio.run(install())
    os._exit(0)  # One of rattler's threads can crash an interpreter that shuts down in order.
