"""What the first server on a restored data directory does before it recovers anything.

Clocks ran on while the sandboxes lay in the backup, and their owners could do nothing about that.
"""

from core.model import clock
from core.model.states import State
from core.sandboxes.records import Records
from core.sandboxes.transitions import SALVAGE_RETENTION


async def restart_clocks(records: Records) -> None:
    """May be repeated."""
    now = clock.now()
    for sandbox in await records.own():
        if sandbox.state is State.RUNNING:  # Recovery pauses it, unless its deadline has passed.
            await records.change(sandbox, ends_at=now + SALVAGE_RETENTION * 1000)
        elif sandbox.expires_at is not None:
            retention = sandbox.lifecycle.retention or SALVAGE_RETENTION
            await records.change(sandbox, expires_at=now + retention * 1000)
