"""The process in which pytest runs. `events` describes how the session talks to it."""

import contextlib
import os
import signal
import sys
import threading
from pathlib import Path

import msgspec
import pytest

from conformance.runner.events import Event, Job
from conformance.runner.plugin import Plugin
from conformance.runner.selection import SUITE
from conformance.runner.target import Target


def main() -> int:
    job = msgspec.json.decode(sys.argv[1], type=Job)
    # pytest takes over the standard streams, so keep copies that its own output cannot reach.
    orders, channel = os.dup(0), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def tell(event: Event) -> None:
        with contextlib.suppress(OSError):  # If the session has gone, carry on to clean up.
            channel.write(msgspec.json.encode(event) + b"\n")
            channel.flush()

    def await_the_order_to_stop() -> None:
        os.read(orders, 1)
        plugin.stop()

    plugin = Plugin(job, Target.from_variables(os.environ), tell)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, plugin.on_signal)
    threading.Thread(target=await_the_order_to_stop, daemon=True).start()
    return pytest.main(
        [
            *("-c", str(SUITE / "pytest.ini"), "--rootdir", job.suite, "--confcutdir", job.suite),
            *("-p", "pytest_asyncio.plugin", "-p", "pytest_timeout"),
            *("--quiet", "--no-summary", "--tb=short"),
            *map(str, job.selection.modules(Path(job.suite))),
        ],
        plugins=[plugin],
    )


if __name__ == "__main__":
    sys.exit(main())
