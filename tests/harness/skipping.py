"""Runs `wired_server`, whose clock a test can skip ahead."""

import contextlib
from pathlib import Path

from tests.harness import wired_server
from tests.harness.hosts import ThisMachine
from tests.harness.ledger import NO_POOLS
from tests.harness.servers import serving


@contextlib.contextmanager
def running(home):
    """Yields the server, and a function that skips so many seconds."""

    def skip(seconds):
        (home / "next").write_text(str(int((home / "skipped").read_text()) + seconds))
        (home / "next").replace(home / "skipped")

    (home / "skipped").write_text("0")
    host = ThisMachine()
    host.space = str(program := home / "program")
    program.write_text(f"#!{host.python}\n{Path(wired_server.__file__).read_text()}")
    program.chmod(0o755)
    with serving(host, "container", *NO_POOLS) as server:
        yield server, skip
