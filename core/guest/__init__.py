"""The `agent` that runs inside a sandbox, and the host's `client` for it.

`client` has a method for each call, `connection` carries the calls in `frames`, and `model` has
their types. `tally` counts what clients hold of a sandbox, over all of the server's processes.
`sights` builds on those calls to find a sandbox's open ports and to capture its screen.
The guest is hostile, since its root user can replace the agent. The client therefore limits the
size of every reply, the number of connections and each wait, and checks every type.
"""

from pathlib import Path

# Every image runs this as it is built, and a sandbox's owner can run it again from the tools disk.
TRUST_SCRIPT = Path(__file__).with_name("trust.sh")
SYSTEMD_SCRIPT, RUNC_SCRIPT = map(Path(__file__).with_name, ("boot_systemd.sh", "runc.sh"))
