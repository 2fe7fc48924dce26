"""Tells the operator that a long step is still running, in a way that suits terminals and logs."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

log = logging.getLogger(__name__)

_INTERVAL = 5.0


@contextlib.contextmanager
def step(title: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that takes details; the latest one is logged every few seconds."""
    started, finished, latest = time.monotonic(), threading.Event(), "working"

    def report(detail: str) -> None:
        nonlocal latest
        latest = detail[:100] or latest

    def tick() -> None:
        while not finished.wait(_INTERVAL):
            log.info("  %3.0f s  %s", time.monotonic() - started, latest)

    log.info("%s", title)
    threading.Thread(target=tick, daemon=True).start()
    try:
        yield report
    finally:
        finished.set()
    log.info("  done in %.1f s", time.monotonic() - started)
