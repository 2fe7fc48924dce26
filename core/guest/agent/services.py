"""What the agent knows of systemd, which `init.c` starts when something first calls it."""

import contextlib
import os

from .channel import Channel

_UNITS, _RESOLV_CONF = "/etc/systemd/system", "/etc/resolv.conf"
_TARGETS = ("default", "multi-user", "graphical", "sockets", "timers", "paths")
# Every image enables these, and none is a reason to start systemd.
_HOUSEKEEPING = (
    *("apt-daily", "dbus.", "dnf-makecache", "dpkg-db-backup", "e2scrub", "fstrim", "man-db"),
    *("motd-news", "networkd-dispatcher", "ondemand", "remote-", "systemd-", "ubuntu-advantage"),
)


def has_enabled_units(_: Channel) -> bool:
    """Whether systemd can run here, and would start something that the user asked for."""
    if not os.path.exists("/run/systemd/early"):
        return False
    for target in _TARGETS:
        with contextlib.suppress(OSError):
            names = os.listdir(f"{_UNITS}/{target}.target.wants")
            if not all(name.startswith(_HOUSEKEEPING) for name in names):
                return True
    return False


def mend_resolv_conf(name_server: str) -> None:
    """Ubuntu's systemd makes it a link into /run, which is empty after a boot."""
    with contextlib.suppress(OSError):
        if os.path.islink(_RESOLV_CONF) and not os.path.exists(_RESOLV_CONF):
            os.unlink(_RESOLV_CONF)
            with open(_RESOLV_CONF, "w") as file:
                file.write(f"nameserver {name_server}\n")
