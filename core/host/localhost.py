"""Names under `localhost`, which are where a server on loopback offers sandboxes' ports.

Browsers and curl resolve them by themselves. Other programs ask the system, which may not know.
"""

import logging
import socket

from core.host import packages
from core.model.errors import HostError

log = logging.getLogger(__name__)

_PACKAGE = "libnss-myhostname"
SUBJECT = "names under localhost"
ADVICE = f"{SUBJECT}: Python and Node cannot reach get_host() until {_PACKAGE} is installed."


def resolves() -> bool:
    try:
        return bool(socket.getaddrinfo("sandbox.localhost", None))
    except socket.gaierror:
        return False


def set_up() -> None:
    """A server works without this, so a failure is only a warning."""
    if not resolves():
        try:
            packages.install({"/usr/lib/x86_64-linux-gnu/libnss_myhostname.so.2": _PACKAGE})
        except HostError as error:
            log.warning("%s\nCannot resolve %s", error, ADVICE)
