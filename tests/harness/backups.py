"""Restoring a backup beside the server that made it."""

import contextlib
from pathlib import Path

from tests.harness.servers import Server


@contextlib.contextmanager
def scratch(host):
    directory = host.sh(f"mktemp -d {host.scratch}/space-test-XXXXXX")
    try:
        yield Path(directory)
    finally:
        host.sh(f"rm -r {directory}")


@contextlib.contextmanager
def restored(source, archive, edit=None, into=None):
    """A second server, with the settings of the first."""
    with scratch(host := into or source.host) as home:
        server = Server(host, source.runtime, home, home / "log", [])
        server.flags = source.flags
        is_dedicated = "--dedicated-disk" in source.flags
        flags = "--dedicated-disk", str(is_dedicated), "--key-file", f"{source.data_dir}/backup-key"
        print(server.space("restore", str(archive), *flags))
        try:
            if edit:
                server.edit_records(edit)
            server.start()
            yield server
            assert "Traceback" not in server.log()
        finally:
            server.stop()
            server.space("destroy", "--yes")
