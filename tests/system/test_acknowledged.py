"""Seeded lives of sandboxes on a disk that fills, under a server that is killed, against a model.

The model has each sandbox's files. A request that was acknowledged changes them, one that was
refused does not, and after one that got no answer they must be wholly as before or as after.
"""

import collections
import concurrent.futures
import contextlib
import dataclasses
import hashlib
import os
import random
import signal
import time

import httpx
import pytest

from core.storage.room import RESERVE
from tests.harness import disks
from tests.harness.backups import restored, scratch
from tests.harness.hosts import ThisMachine
from tests.harness.native import Box, ok
from tests.harness.servers import eventually, serving

NO_ROOM = (429, 507)
PATHS = [f"work/{name}" for name in "abcdef"]
SIZES = [0, 100, 5000, 300_000, 3_000_000]
DECK = {"write": 9, "delete": 1, "pause": 3, "snapshot": 2, "roll_back": 2, "check": 1}
FILLERS = ["neighbour", "another program", "the server's own files"]


@dataclasses.dataclass
class Model:
    box: Box
    possible: list[dict]  # Each maps a path to its hash.
    snapshots: dict = dataclasses.field(default_factory=dict)


def files_of(box):
    lines = box.run("md5sum work/* 2> /dev/null; true").splitlines()
    return {path: digest for digest, path in map(str.split, lines)}


class Lives:
    def __init__(self, server, seed):
        self.server, self.dice, self.seen = server, random.Random(seed), collections.Counter()
        self.is_doomed = False  # Whether the server dies during the next request.
        boxes = (Box(server.api, server.create(timeout=3600).sandbox_id) for _ in range(3))
        self.models = [Model(box, [{}]) for box in boxes]

    def live(self, *, kills):
        """Plays each card of the deck once."""
        steps = [step for step, count in DECK.items() for _ in range(count)]
        self.dice.shuffle(steps)
        doomed = self.dice.sample([n for n, step in enumerate(steps) if step != "check"], kills)
        for number, step in enumerate(steps):
            if self.wake(model := self.dice.choice(self.models)):
                self.is_doomed = number in doomed
                getattr(self, step)(model)

    def wake(self, model):
        reply = model.box("POST /wake", json={"timeout": 3600})
        assert reply.is_success or reply.status_code in NO_ROOM, reply.text
        return reply.is_success

    def ask(self, model, line, change=lambda files: [files], **arguments):
        """Returns the reply, if it is a success."""
        reply, delay = None, self.dice.expovariate(1 / 0.01)
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            asking = thread.submit(model.box, line, **arguments)
            if self.is_doomed:
                time.sleep(delay)
                os.kill(self.server.pid, signal.SIGKILL)
            with contextlib.suppress(httpx.TransportError if self.is_doomed else ()):
                reply = asking.result()
        if self.is_doomed:
            self.server.wait_until_ended()
            self.server.start()
        changed = [after for before in model.possible for after in change(before)]
        outcome = "unanswered" if reply is None else "done" if reply.is_success else "refused"
        self.seen[line, outcome] += 1
        if outcome == "refused":
            assert reply.status_code in NO_ROOM, reply.text
        else:
            model.possible = changed if outcome == "done" else model.possible + changed
        return reply if outcome == "done" else None

    def write(self, model):
        path, content = self.dice.choice(PATHS), self.dice.randbytes(self.dice.choice(SIZES))
        written = {path: hashlib.md5(content).hexdigest()}
        request = {"params": {"path": path}, "content": content}
        self.ask(model, "PUT /files/content", lambda files: [files | written], **request)

    def delete(self, model):
        self.check(model)
        for path in sorted(model.possible[0])[:1]:
            rest = {name: digest for name, digest in model.possible[0].items() if name != path}
            self.ask(model, "DELETE /files", lambda _, rest=rest: [rest], params={"path": path})

    def pause(self, model):
        self.ask(model, self.dice.choice(["POST /pause", "POST /suspend"]))

    def snapshot(self, model):
        if reply := self.ask(model, "POST /snapshots"):
            model.snapshots[reply.json()["name"]] = model.possible

    def roll_back(self, model):
        if not model.snapshots:
            return self.snapshot(model)
        name, then = self.dice.choice(list(model.snapshots.items()))
        return self.ask(model, "POST /rollback", lambda _: then, json={"snapshot": name})

    def check(self, model):
        found = files_of(model.box)
        assert found in model.possible
        model.possible = [found]

    @contextlib.contextmanager
    def filled_by(self, filler, directory):
        server = self.server
        if filler == "neighbour":
            with server.create() as neighbour:
                disks.fill_from_inside(neighbour)
                yield
        elif filler == "another program":
            with disks.filled(server.host, directory):
                yield
        else:
            # Well past the point down to which the guard spares a sandbox that writes little.
            with disks.cramped_to(server, -RESERVE // 3 >> 20):
                yield
        eventually(lambda: all(map(self.wake, self.models)))


def check_from_disk(server, expected):
    for sandbox_id, possible in expected.items():
        box = Box(server.api, sandbox_id)
        box("POST /suspend")
        ok(box("POST /wake", json={"timeout": 3600, "memory": False}))
        assert files_of(box) in possible


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", range(4))
def test_every_acknowledged_byte_is_kept(seed):
    host = ThisMachine()
    with (
        scratch(host) as elsewhere,
        disks.small_disk(host, "3G", "ext4") as directory,
        serving(host, "container") as server,
    ):
        lives = Lives(server, seed)
        kills, backed_up_in = 3 if seed else 1, lives.dice.choice(FILLERS)
        lives.live(kills=kills)
        for filler in lives.dice.sample(FILLERS, len(FILLERS)):
            with lives.filled_by(filler, directory):
                lives.live(kills=kills)
                if filler == backed_up_in:
                    saved = {model.box.sandbox_id: model.possible for model in lives.models}
                    server.space("backup", f"{elsewhere}/backup")
            lives.live(kills=kills - 1)
        print(sorted(lives.seen.items()))
        assert lives.seen["PUT /files/content", "refused"]
        assert lives.seen["POST /rollback", "done"]

        check_from_disk(server, {model.box.sandbox_id: model.possible for model in lives.models})
        for model in lives.models:
            for name, possible in model.snapshots.items():
                with server.create(template=name) as clone:
                    assert files_of(Box(server.api, clone.sandbox_id)) in possible
        with restored(server, elsewhere / "backup", into=ThisMachine()) as second:
            check_from_disk(second, saved)
