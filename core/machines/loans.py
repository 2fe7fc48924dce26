"""The other processes that may connect to a machine for its clients, and how they are stopped."""

import asyncio
from typing import Protocol

from core.model.errors import Refusal


class Borrower(Protocol):
    def recall(self, sandbox_id: str, refusal: Refusal | None) -> asyncio.Future[bool]:
        """Has it admit no more requests. With a `refusal`, it also ends those under way.

        The result says whether any are left. It comes once the borrower has obeyed, or has ended.
        """


class Loans:
    def __init__(self, sandbox_id: str) -> None:
        self._sandbox_id = sandbox_id
        self.borrowers: set[Borrower] = set()
        self._recalls: set[asyncio.Future[bool]] = set()

    def recall(self, refusal: Refusal | None) -> None:
        for borrower in self.borrowers:
            self._recalls.add(recall := borrower.recall(self._sandbox_id, refusal))
            recall.add_done_callback(self._recalls.discard)
        if refusal:
            self.borrowers.clear()

    async def hold_back(self) -> bool:
        """Stops new requests, and waits for every recall. Returns whether any request is left."""
        self.recall(None)
        done, _ = await asyncio.wait(self._recalls) if self._recalls else ((), ())
        return any(recall.result() for recall in done)
