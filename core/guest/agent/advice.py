"""Names the cause when a command fails at something that this sandbox is not allowed.

The programs themselves say only that permission was denied, or that a daemon is not running.
"""

KEPT_BYTES = 2048  # Of a command's output. The signs below are in its last lines.

_CONFINED = (
    "Mounts, namespaces, FUSE and Docker are turned off in this sandbox, which shares its host's "
    "kernel. The server's operator can turn them on with --container-nesting."
)
_CGROUP_V1 = "systemd and Docker need cgroup v2, and the host of this sandbox has cgroup v1."

_OF_DOCKER = (
    *(b"connect to the Docker daemon", b"connect to the docker API"),
    *(b"failed to start daemon", b"Job for docker."),
)
_OF_MOUNTS = (
    *(b"dmesg(1) may have more information", b"mount: permission denied", b"/dev/fuse"),
    *(b"fuse: device not found", b"bwrap: ", b"unshare failed", b"cannot clone: Operation not"),
    *(b"No usable sandbox", b"Failed to move to new namespace"),
)
_OF_SYSTEMD = (b"not been booted with systemd",)


class Advisor:
    def __init__(self, is_confined: bool, is_cgroup_v1: bool) -> None:
        self._signs = {
            _CONFINED: (*_OF_DOCKER, *_OF_MOUNTS) if is_confined else (),
            _CGROUP_V1: (*_OF_DOCKER, *_OF_SYSTEMD) if is_cgroup_v1 else (),
        }

    def advise(self, last_output: bytes) -> bytes:
        """Returns the lines to add to a failed command's standard error. Mostly there are none."""
        causes = (c for c, signs in self._signs.items() if any(s in last_output for s in signs))
        return "".join(f"SPACE: {cause}\n" for cause in causes).encode()
