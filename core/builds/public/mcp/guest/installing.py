"""Installs a server, unless the same command has installed it before."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

from .config import Problem, Server

QUOTED = 1500  # Characters of a program's output, in an error.
_SECONDS = 900
_MARK = ".installed-by"


async def install(server: Server) -> None:
    if await asyncio.to_thread(_is_installed_or_cleared, server):
        return
    process = await asyncio.create_subprocess_exec(
        *("bash", "-c", server.install),
        cwd=server.directory,
        env=os.environ | server.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _SECONDS)
    except TimeoutError:
        process.kill()
        raise Problem(f"{server.name} was not installed in {_SECONDS} s.") from None
    if process.returncode:
        said = output.decode(errors="replace").strip()[-QUOTED:]
        raise Problem(f"{server.name} could not be installed:\n{said}")
    await asyncio.to_thread(Path(server.directory, _MARK).write_text, server.install)


def _is_installed_or_cleared(server: Server) -> bool:
    if (mark := Path(server.directory, _MARK)).exists() and mark.read_text() == server.install:
        return True
    shutil.rmtree(mark.parent, ignore_errors=True)
    mark.parent.mkdir(parents=True)
    return False
