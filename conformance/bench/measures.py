"""The operations that are timed. Each is timed in the client, from the SDK's call to its return."""

import collections
import concurrent.futures
import dataclasses
import functools
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from e2b import Sandbox

from conformance.bench.client import LIFETIME, Client
from conformance.bench.figures import Figure

T = TypeVar("T")

MIB = 2**20
FILE, _TEXT = "/tmp/bench", "/tmp/bench.txt"
_IN_A_ROW = 10


class WrongResult(Exception):
    """The server answered incorrectly, so its time does not count."""


def timed(call: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def write_text(sandbox: Sandbox, mebibytes: int) -> None:
    sandbox.commands.run(f"yes {'x' * 79} | head -c {mebibytes * MIB} > {_TEXT}", timeout=LIFETIME)


def print_text(sandbox: Sandbox, mebibytes: int) -> None:
    _expect(len(sandbox.commands.run(f"cat {_TEXT}", timeout=LIFETIME).stdout), mebibytes)


def upload(sandbox: Sandbox, data: bytes) -> None:
    sandbox.files.write(FILE, data)


def download(sandbox: Sandbox, mebibytes: int) -> None:
    _expect(len(sandbox.files.read(FILE, "bytes")), mebibytes)


def stream(sandbox: Sandbox, mebibytes: int) -> None:
    _expect(sum(map(len, sandbox.files.read(FILE, "stream"))), mebibytes)


@dataclasses.dataclass(frozen=True)
class Measures:
    client: Client
    samples: int
    at_once: int
    mebibytes: int

    def all(self) -> dict[str, Callable[[], Iterator[Figure]]]:
        return {
            "serial creates": self._serial_creates,
            "creates at once": self._creates_at_once,
            "commands": self._commands,
            "output and files": self._throughput,
            "pause and resume": self._pausing,
            "fork": self._forking,
        }

    def _serial_creates(self) -> Iterator[Figure]:
        """Times half of the creates after a wait that refills the pool, and half back to back."""
        rest, _ = timed(self.client.ready)  # Not counted: it opens the connections.
        starts = []
        for _ in range(math.ceil(self.samples / 2)):
            self.client.clear()
            time.sleep(min(max(3 * rest, 0.3), 10))
            starts.append(timed(self.client.ready))
        while left := self.samples - len(starts):
            self.client.clear()
            starts += [timed(self.client.ready) for _ in range(min(left, _IN_A_ROW))]
        yield from self._by_source("Create to first command, serial", starts)

    def _creates_at_once(self) -> Iterator[Figure]:
        line = threading.Barrier(self.at_once)

        def start(_: int) -> tuple[float, Sandbox]:
            line.wait(60)
            return timed(self.client.ready)

        starts: list[tuple[float, Sandbox]] = []
        with concurrent.futures.ThreadPoolExecutor(self.at_once) as threads:
            while len(starts) < self.samples:
                self.client.clear()
                time.sleep(3)
                starts += threads.map(start, range(self.at_once))
        yield from self._by_source(f"Create to first command, {self.at_once} at once", starts)

    def _commands(self) -> Iterator[Figure]:
        run = functools.partial(self.client.ready().commands.run, "true")
        yield Figure.of("Command round trip", [timed(run)[0] for _ in range(5 * self.samples)])

    def _throughput(self) -> Iterator[Figure]:
        sandbox, size, data = self.client.ready(), self.mebibytes, os.urandom(self.mebibytes * MIB)
        write_text(sandbox, size)
        transfers = {
            "Output": lambda: print_text(sandbox, size),
            "Upload": lambda: upload(sandbox, data),
            "Download": lambda: download(sandbox, size),
            "Streamed download": lambda: stream(sandbox, size),
        }
        for name, transfer in transfers.items():
            seconds = [timed(transfer)[0] for _ in range(math.ceil(self.samples / 10))]
            yield Figure.of(f"{name} of {size} MiB", seconds, size)

    def _pausing(self) -> Iterator[Figure]:
        sandbox, pauses, resumes = self.client.ready(), [], []
        for _ in range(self.samples):
            pauses.append(timed(sandbox.pause)[0])
            resumes.append(timed(lambda: sandbox.connect(LIFETIME))[0])
            sandbox.commands.run("true")
        yield Figure.of("Pause", pauses)
        yield Figure.of("Resume", resumes)

    def _forking(self) -> Iterator[Figure]:
        source, seconds = self.client.ready(), []

        def fork() -> Sandbox:
            (copy,) = source.fork(LIFETIME)
            if isinstance(copy, Exception):
                raise copy
            copy.commands.run("true")
            return copy

        for _ in range(math.ceil(self.samples / 5)):
            took, copy = timed(fork)
            seconds.append(took)
            copy.kill()
        yield Figure.of("Fork to first command", seconds)

    def _by_source(self, name: str, starts: Iterable[tuple[float, Sandbox]]) -> Iterator[Figure]:
        groups = collections.defaultdict(list)
        for seconds, sandbox in starts:
            groups[self.client.source(sandbox)].append(seconds)
        for source in sorted(groups):
            yield Figure.of(f"{name}, {source}", groups[source])


def _expect(size: int, mebibytes: int) -> None:
    if size != mebibytes * MIB:
        raise WrongResult(f"{size} bytes arrived in place of {mebibytes * MIB}")
