"""A btrfs file system of a test's own."""

import contextlib
import copy


@contextlib.contextmanager
def on_btrfs(host):
    """The same host, whose scratch directory is a new file system. Its image is sparse."""
    home, moved = host.sh(f"mktemp -d {host.scratch}/space-test-XXXXXX"), copy.copy(host)
    moved.scratch = f"{home}/disk"
    with contextlib.ExitStack() as stack:
        stack.callback(host.sh, f"rm -r {home}")
        host.sh(f"""
            cd {home} && mkdir disk && truncate -s 24G image &&
            mkfs.btrfs --quiet image && mount image disk""")
        stack.callback(host.sh, f"umount --recursive {moved.scratch}")
        yield moved
