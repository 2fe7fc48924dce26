"""What a sandbox must not inherit from a snapshot: its user, variables, clock and entropy."""

import contextlib
import fcntl
import json
import os
import struct
import time

from . import wire
from .accounts import Account
from .channel import Channel

# The variables are published here for processes that started in the template or the source sandbox.
_PUBLISHED = "/run/environment.json"
_E2B_DIRECTORY, _E2B_NAMES = "/run/e2b", {"E2B_SANDBOX", "E2B_SANDBOX_ID", "E2B_TEMPLATE_ID"}
_RNDADDENTROPY, _RNDRESEEDCRNG = 0x4008_5203, 0x5207


class Identity:
    def __init__(self) -> None:
        self.env: dict[str, str] = {}
        self.cwd: str | None = None
        self._default_user = "root"

    def configure(self, _: Channel, user: str, cwd: str | None, env: dict[str, str]) -> None:
        self._default_user, self.cwd, self.env = user, cwd, env
        with contextlib.suppress(OSError):  # The guest's root may have filled or replaced /run.
            with open(draft := f"{_PUBLISHED}.new", "w") as file:
                json.dump(env, file)
            os.rename(draft, _PUBLISHED)
            os.makedirs(_E2B_DIRECTORY, exist_ok=True)
            for name in env.keys() & _E2B_NAMES:
                with open(f"{_E2B_DIRECTORY}/.{name}", "wb", 0) as value:
                    value.write(env[name].encode())

    def environment(self, _: Channel) -> dict[str, str]:
        return self.env

    def account(self, user: str | None) -> Account:
        return Account(user or self._default_user)


def hello(_: Channel) -> int:
    return wire.VERSION


def set_clock(_: Channel, nanoseconds: int) -> None:
    time.clock_settime_ns(time.CLOCK_REALTIME, nanoseconds)


def reseed(_: Channel, seed: str) -> None:
    """Mixes the host's bytes into the kernel's generator, and makes it use them at once."""
    entropy = bytes.fromhex(seed)
    request = struct.pack("ii", len(entropy) * 8, len(entropy)) + entropy
    with open("/dev/urandom", "wb") as device:
        fcntl.ioctl(device, _RNDADDENTROPY, request)
        fcntl.ioctl(device, _RNDRESEEDCRNG)
