"""Gives each sandbox a range of user ids that no other sandbox on the machine has.

A claim is a symlink in /run, from the range's number to its owner's directory. Creating a symlink
is atomic, and a reboot clears all claims as it ends all sandboxes' processes.
"""

import contextlib
import os
import random
from pathlib import Path

from core.model.errors import HostFull

RUN_DIRECTORY = Path("/run/space-sandbox")
RANGE = 65536

_CLAIMS = RUN_DIRECTORY / "uids"
_FIRST, _COUNT = 0x7000_0000, 4094  # Above what useradd and systemd hand out, below 2**31.


def claim(owner: Path) -> int:
    """Returns the first id of a free range."""
    _CLAIMS.mkdir(parents=True, exist_ok=True)
    start = random.randrange(_COUNT)
    for offset in range(_COUNT):
        number = (start + offset) % _COUNT
        with contextlib.suppress(FileExistsError):
            (_CLAIMS / str(number)).symlink_to(owner)
            return _FIRST + number * RANGE
    raise HostFull(f"all {_COUNT} ranges of user ids on this machine are in use")


def release(owner: Path) -> None:
    """Gives up the claims of `owner`, and of every directory below it."""
    for name in os.listdir(_CLAIMS) if _CLAIMS.exists() else ():
        with contextlib.suppress(FileNotFoundError):
            if f"{os.readlink(f'{_CLAIMS}/{name}')}/".startswith(f"{owner}/"):
                (_CLAIMS / name).unlink()
