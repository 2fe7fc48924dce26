"""Running under systemd: `space unit`, and what the server tells the service manager."""

import os
import socket
import sys
from pathlib import Path

from space import settings
from space.cli.options import Config

_UNIT = """\
[Unit]
Description=SPACE sandbox server
Wants=network-online.target
After=network-online.target
RequiresMountsFor={directories}

[Service]
Type=notify
ExecStart={command}
Restart=always
RestartSec=2
# The first start builds the images.
TimeoutStartSec=30min
# Time to finish saving a sandbox. Killing the server sooner loses nothing.
TimeoutStopSec=2min
# Sandboxes outlive the server, so systemd must leave them and their cgroups alone.
KillMode=process
Delegate=yes
TasksMax=infinity
LimitNOFILE=524288
# Add nothing that makes a mount namespace, such as PrivateTmp or ProtectSystem: the next server
# and `space backup` need this one's mounts. Sandboxes would inherit an OOMScoreAdjust.

[Install]
WantedBy=multi-user.target
"""


def unit(config: Config = None) -> None:
    """Print a systemd unit for this installation. Restarting it keeps sandboxes."""
    chosen = settings.load({}, {}, config)
    arguments = ["serve", "--config", _quoted(config).replace("$", "$$")] if config else ["serve"]
    command = " ".join([_quoted(Path(sys.argv[0])), *arguments])
    directories = f"{_quoted(chosen.data_dir)} {_quoted(chosen.cache_dir)}"
    print(_UNIT.format(command=command, directories=directories), end="")


def output_is_the_journal() -> bool:
    """Checks the stream too, because a terminal that systemd started inherits the variable."""
    output = os.fstat(sys.stdout.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}"


def report_ready() -> None:
    """Lets `systemctl start` return, if systemd started this process."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)


def _quoted(path: Path) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%"})
    return f'"{str(path.absolute()).translate(escapes)}"'
