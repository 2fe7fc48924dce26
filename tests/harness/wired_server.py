"""`space`, wired for a test: with a clock that can skip, and an egress that notes its calls.

The clock is ahead by the seconds in the file `skipped` beside this script. The calls go to `calls`.
"""

import functools
from pathlib import Path

from core.attachments.egress.attachment import Egress
from core.model.clock import Clock
from space import server, wiring
from space.cli import main

HOME = Path(__file__).parent


class SkippingClock(Clock):
    def now(self):
        return super().now() + 1000 * int((HOME / "skipped").read_text())


def note(moment, sandbox_id):
    with (HOME / "calls").open("a") as calls:
        print(sandbox_id, moment, file=calls)


class NotingEgress(Egress):
    async def attach(self, sandbox, machine):
        note("attach", sandbox.id)
        await super().attach(sandbox, machine)

    async def fetch(self, sandbox):
        note("fetch", sandbox.id)

    async def update(self, sandbox):
        note("update", sandbox.id)
        await super().update(sandbox)

    async def flush(self, sandbox_id):
        note("flush", sandbox_id)

    async def detach(self, sandbox_id):
        note("detach", sandbox_id)
        await super().detach(sandbox_id)


if __name__ == "__main__":
    wiring.Egress = NotingEgress
    server.serve = functools.partial(server.serve, clock=SkippingClock())
    main()
