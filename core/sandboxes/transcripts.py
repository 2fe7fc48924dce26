"""The latest output of commands, kept so that a reader can leave and carry on where it was."""

import asyncio
import codecs
import collections
import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from typing import NamedTuple

from core.guest.model import Ended, Output, ProcessEvent, Started
from core.model import clock
from core.model.errors import Exhausted, SandboxGone, SpaceError
from core.teams import budget

BUFFER_BYTES = 2**20
_ALWAYS_KEPT = 4096  # Even once the team has used up its share of such buffers.
MAX_PER_SANDBOX = 32
KEPT_SECONDS = 300  # How long output is kept after its command has ended.
READER_TIMEOUT = 5.0  # Seconds that a command which may drop output waits for a reader.
HOLD_SECONDS = 0.25  # The wait for the rest of a character, which binary output may never send.
_PIECE = 32 * 1024
_OVERHEAD = 256  # What an entry costs beyond its bytes.

Source = AsyncGenerator[ProcessEvent, None]


class Gap(NamedTuple):
    events: int | None  # How many, if that is known.


Entry = tuple[int, ProcessEvent | Gap]


class _Reader:
    def __init__(self, after: int) -> None:
        self.after = after


class Transcript:
    def __init__(self, first_number: int, *, lossless: bool = False) -> None:
        """With `lossless`, the command waits for its readers for as long as they stay."""
        self.ended_at: float | None = None
        self.trouble: SpaceError | None = None  # What broke it off. The command may live on.
        self._entries: collections.deque[Entry] = collections.deque()
        self._first_number = self._next_number = first_number
        self._buffer = budget.output_bytes.take(0)
        self._timeout = None if lossless else READER_TIMEOUT
        self._readers: set[_Reader] = set()
        self._grown, self._read = asyncio.Event(), asyncio.Event()
        self._recording: asyncio.Task[None] | None = None

    def record(self, first: Started | Gap, source: Source) -> None:
        self.ended_at = self.trouble = None
        self._read.clear()
        self._append(first)
        self._recording = asyncio.create_task(self._record(source))

    def close(self) -> None:
        self._buffer.release()
        if self._recording:
            self._recording.cancel()
            self._recording.add_done_callback(lambda _: self._buffer.release())

    async def read(self, after: int) -> AsyncGenerator[Entry, None]:
        """The numbered events after that one, to the end. A `Gap` stands for any that are gone."""
        self._readers.add(reader := _Reader(min(after, self._next_number - 1)))
        reader.after = max(reader.after, self._first_number - 1)
        try:
            while reader.after + 1 < self._next_number or self.ended_at is None:
                oldest = self._next_number - len(self._entries)
                if reader.after + 1 == self._next_number:
                    self._grown.clear()
                    await self._grown.wait()
                    continue
                if (missed := oldest - reader.after - 1) > 0:
                    entry: Entry = (oldest - 1, Gap(missed))
                else:
                    entry = self._entries[reader.after + 1 - oldest]
                reader.after = entry[0]
                self._read.set()
                yield entry
            if self.trouble:
                raise self.trouble
        finally:
            self._readers.remove(reader)
            self._read.set()

    async def _record(self, source: Source) -> None:
        unfinished: dict[str, Output] = {}  # The first bytes of a character, by stream.
        holding: asyncio.TimerHandle | None = None

        def let_go() -> None:
            while unfinished:
                self._append(unfinished.popitem()[1])

        try:
            async with contextlib.aclosing(source):
                with contextlib.suppress(TimeoutError):  # Whoever asked is about to start reading.
                    await asyncio.wait_for(self._read.wait(), READER_TIMEOUT)
                async for event in source:
                    if holding:
                        holding.cancel()
                    if isinstance(event, Output):
                        await self._add_output(event, unfinished)
                    elif isinstance(event, Ended):
                        let_go()
                        await self._add(event)
                    if unfinished:
                        holding = asyncio.get_running_loop().call_later(HOLD_SECONDS, let_go)
        except SpaceError as error:
            self.trouble = error
        except asyncio.CancelledError:
            self.trouble = SandboxGone()
            raise
        finally:
            let_go()
            self.ended_at = time.monotonic()
            self._grown.set()

    async def _add_output(self, output: Output, unfinished: dict[str, Output]) -> None:
        for start in range(0, len(output.data), _PIECE):
            held = unfinished.pop(output.stream, None)
            data = (held.data if held else b"") + output.data[start : start + _PIECE]
            whole = codecs.utf_8_decode(data[-3:], "replace", False)[1] + max(len(data) - 3, 0)
            if whole < len(data):
                unfinished[output.stream] = Output(output.stream, data[whole:])
            if whole:
                await self._add(Output(output.stream, data[:whole]))

    async def _add(self, event: ProcessEvent) -> None:
        while self._entries and not self._has_room_for(event):
            await self._wait_for_readers_of(self._entries[0][0])
            self._buffer.resize(self._buffer.amount - _cost(self._entries.popleft()[1]))
        self._append(event)

    def _has_room_for(self, event: ProcessEvent) -> bool:
        size = self._buffer.amount + _cost(event)
        return size <= _ALWAYS_KEPT or (size <= BUFFER_BYTES and self._buffer.can_grow_to(size))

    async def _wait_for_readers_of(self, number: int) -> None:
        """A reader that has already missed output is not waited for, until it has caught up."""
        if not any(reader.after + 1 == number for reader in self._readers):
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                while any(reader.after + 1 == number for reader in self._readers):
                    self._read.clear()
                    await self._read.wait()

    def _append(self, event: ProcessEvent | Gap) -> None:
        self._entries.append((self._next_number, event))
        self._next_number += 1
        self._buffer.resize(self._buffer.amount + _cost(event))
        self._grown.set()


class Transcripts:
    """Of this node's sandboxes, by the sandbox's id and the command's tag."""

    def __init__(self, is_here: Callable[[str], bool]) -> None:
        self._is_here = is_here
        self._kept: dict[str, dict[str, Transcript]] = {}
        self._opening: collections.Counter[str] = collections.Counter()

    def get(self, sandbox_id: str, tag: str) -> Transcript | None:
        return self._kept.get(sandbox_id, {}).get(tag)

    async def start(
        self, sandbox_id: str, tag: str, source: Source, *, lossless: bool
    ) -> Transcript:
        started = await self._open(sandbox_id, source)
        (transcript := Transcript(1, lossless=lossless)).record(started, source)
        return self._keep(sandbox_id, tag, transcript)

    async def rejoin(
        self, sandbox_id: str, tag: str, source: Source, *, lossless: bool
    ) -> Transcript:
        """After a pause, a move or a restart, in which the command's output went to nobody."""
        await self._open(sandbox_id, source)
        if (transcript := self.get(sandbox_id, tag)) and not transcript.trouble:
            await source.aclose()  # Another reader was quicker.
            return transcript
        above_any_given_before = clock.now() * 1000
        transcript = transcript or Transcript(above_any_given_before, lossless=lossless)
        transcript.record(Gap(None), source)
        return self._keep(sandbox_id, tag, transcript)

    def forget(self, sandbox_id: str) -> None:
        for transcript in self._kept.pop(sandbox_id, {}).values():
            transcript.close()

    async def prune(self) -> None:
        too_old = time.monotonic() - KEPT_SECONDS
        for sandbox_id, own in list(self._kept.items()):
            for tag, transcript in list(own.items()):
                has_expired = transcript.ended_at is not None and transcript.ended_at < too_old
                if has_expired or not self._is_here(sandbox_id):
                    own.pop(tag).close()
            if not own:
                del self._kept[sandbox_id]

    async def _open(self, sandbox_id: str, source: Source) -> Started:
        running = sum(each.ended_at is None for each in self._kept.get(sandbox_id, {}).values())
        if running + self._opening[sandbox_id] >= MAX_PER_SANDBOX:
            raise Exhausted(f"{MAX_PER_SANDBOX} of this API's commands are running: end some")
        self._opening[sandbox_id] += 1
        try:
            started = await anext(source)
        finally:
            self._opening -= collections.Counter([sandbox_id])
        assert isinstance(started, Started)
        return started

    def _keep(self, sandbox_id: str, tag: str, transcript: Transcript) -> Transcript:
        """Only now does the earliest to end make way, so that a refused request costs nothing."""
        (own := self._kept.setdefault(sandbox_id, {}))[tag] = transcript
        if len(own) > MAX_PER_SANDBOX:
            ended = {key: each.ended_at for key, each in own.items() if each.ended_at is not None}
            own.pop(min(ended, key=ended.__getitem__)).close()
        return transcript


def _cost(event: ProcessEvent | Gap) -> int:
    return _OVERHEAD + (len(event.data) if isinstance(event, Output) else 0)
