"""Random lives of sandboxes on a real server, against a model; and changes that race."""

import collections
import concurrent.futures
import dataclasses
import random

import hypothesis
import pytest
from hypothesis import stateful
from hypothesis import strategies as st

from tests.harness import counter, ledger
from tests.harness.marks import slow_on_firecracker
from tests.harness.servers import eventually

LIFECYCLES = [
    {"autoPause": True, "autoResume": {"enabled": True}},
    {"autoPause": True},
    {},
    {"autoPause": True, "autoPauseMemory": False},
]
# Left to chance, few pauses would be followed by a resume of the same sandbox.
SEQUELS = st.sampled_from(
    [
        lambda lives, model: lives.connect(model, memory=True),
        lambda lives, model: lives.use(model),
        lambda lives, model: None,
    ]
)


@dataclasses.dataclass
class Contents:
    text: str = ""  # Of a file.
    count: int | None = None  # In a process, if that runs.


@dataclasses.dataclass
class Model:
    sandbox: object
    lifecycle: dict
    contents: Contents
    state: str = "running"  # Or full, filesystem or gone.

    def pause(self, memory):
        self.state = "full" if memory else "filesystem"
        self.contents.count = self.contents.count if memory else None


class Lives(stateful.RuleBasedStateMachine):
    sandboxes, snapshots = stateful.Bundle("sandboxes"), stateful.Bundle("snapshots")

    def __init__(self, server, seen):
        super().__init__()
        self.server, self.seen, self.models, self.saved = server, seen, [], {}

    def call(self, model, route, statuses, method="POST", **body):
        """`statuses` are for a sandbox that is running, and for one that is paused."""
        path = f"/sandboxes/{model.sandbox.sandbox_id}/{route}".rstrip("/")
        reply = self.server.api.request(method, path, json=body)
        expected = {"running": statuses[0], "gone": 404}.get(model.state, statuses[1])
        assert reply.status_code == expected, reply.text
        self.seen[route or "kill", model.state] += 1
        return reply if reply.is_success else None

    def adopt(self, sandbox_id, lifecycle, contents):
        self.models.append(Model(self.server.connect(sandbox_id), lifecycle, contents))
        self.use(self.models[-1])
        return self.models[-1]

    def has_room(self):
        return sum(model.state != "gone" for model in self.models) < 4

    def copy_of(self, model, memory=True):
        keeps = memory and self.server.runtime == "firecracker"
        return Contents(model.contents.text, model.contents.count if keeps else None)

    @stateful.initialize(target=sandboxes, lifecycle=st.sampled_from(LIFECYCLES))
    def begin(self, lifecycle):
        return stateful.multiple(self.create(LIFECYCLES[0]), self.create(lifecycle))

    @stateful.precondition(lambda self: self.has_room())
    @stateful.rule(target=sandboxes, lifecycle=st.sampled_from(LIFECYCLES))
    def create(self, lifecycle):
        body = {"templateID": "base", "timeout": 3600, **lifecycle}
        reply = self.server.api.post("/v2/sandboxes", json=body)
        return self.adopt(reply.json()["sandboxID"], lifecycle, Contents())

    @stateful.rule(model=sandboxes)
    def use(self, model):
        """Checks the file and the process, and changes both."""
        if model.state == "full" and "autoResume" in model.lifecycle:
            self.seen["woken", model.state] += 1
            model.state = "running"
        if model.state != "running":
            assert not model.sandbox.is_running()
            return
        sandbox, contents = model.sandbox, model.contents
        assert sandbox.commands.run("cat text; true", timeout=240).stdout == contents.text
        contents.text += sandbox.sandbox_id[-2:]
        sandbox.files.write("text", contents.text)
        if contents.count is None:
            counter.start(sandbox)  # Fails if one is left that should not be.
        contents.count = (contents.count or 0) + 1
        assert counter.add(sandbox, 1) == contents.count

    @stateful.rule(model=sandboxes, memory=st.sampled_from([True, False]), then=SEQUELS)
    def pause(self, model, memory, then):
        if self.call(model, "pause", (204, 409), memory=memory):
            model.pause(memory)
        then(self, model)

    @stateful.rule(model=sandboxes, memory=st.booleans())
    def connect(self, model, memory):
        if self.call(model, "connect", (200, 201), memory=memory, timeout=3600):
            if model.state != "running":
                model.pause(memory)
            model.state = "running"
            self.use(model)

    @stateful.rule(model=sandboxes, then=SEQUELS)
    def expire(self, model, then):
        if self.call(model, "timeout", (204, 404), timeout=0):
            model.pause(model.lifecycle.get("autoPauseMemory", True))
            model.state = model.state if model.lifecycle else "gone"
        then(self, model)

    @stateful.rule(model=stateful.consumes(sandboxes))
    def kill(self, model):
        self.call(model, "", (204, 204), "DELETE")
        model.state = "gone"

    @stateful.rule(model=sandboxes)
    def die(self, model):
        if model.state == "running":
            model.sandbox.commands.run("sync text", timeout=240)
            self.server.kill_machine(model.sandbox)
            eventually(lambda: self.server.is_suspended(model.sandbox), 240)
            self.seen["death", model.state] += 1
            model.pause(memory=False)

    @stateful.precondition(lambda self: self.has_room())
    @stateful.rule(target=sandboxes, model=sandboxes)
    def fork(self, model):
        if not (reply := self.call(model, "fork", (201, 409), timeout=3600)):
            return stateful.multiple()
        (fork,) = reply.json()
        return self.adopt(fork["sandbox"]["sandboxID"], model.lifecycle, self.copy_of(model))

    @stateful.rule(
        target=snapshots, model=sandboxes, name=st.sampled_from("ab"), memory=st.booleans()
    )
    def snapshot(self, model, name, memory):
        if self.call(model, "snapshots", (201, 404), name=name, memory=memory):
            self.saved[name] = self.copy_of(model, memory)
        return name

    @stateful.rule(target=sandboxes, name=snapshots)
    def create_from(self, name):
        reply = self.server.api.post("/v2/sandboxes", json={"templateID": name, "timeout": 3600})
        assert reply.status_code == (201 if name in self.saved else 404)
        if name not in self.saved:
            return stateful.multiple()
        self.seen["create from", "snapshot"] += 1
        return self.adopt(reply.json()["sandboxID"], {}, dataclasses.replace(self.saved[name]))

    @stateful.rule(name=snapshots)
    def delete_snapshot(self, name):
        status = 204 if self.saved.pop(name, None) else 404
        assert self.server.api.delete(f"/templates/{name}").status_code == status

    @stateful.invariant()
    def the_server_agrees(self):
        for model in self.models:
            detail = self.server.api.get(f"/sandboxes/{model.sandbox.sandbox_id}").json()
            assert detail.get("pauseMode", detail.get("state", "gone")) == model.state

    def teardown(self):
        ledger.check(self.server, seconds=120)
        for sandbox_id in ledger.states(self.server):
            self.server.api.delete(f"/sandboxes/{sandbox_id}")
        for name in self.saved:
            self.server.api.delete(f"/templates/{name}")


def live(server, examples, steps):
    seen = collections.Counter()
    settings = hypothesis.settings(
        max_examples=examples,
        stateful_step_count=steps,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    stateful.run_state_machine_as_test(lambda: Lives(server, seen), settings=settings)
    print(f"{seen.total()} changes: {sorted(seen.items())}")
    return seen


@pytest.mark.slow
def test_containers_follow_the_model(unpooled):
    seen = live(unpooled, examples=20, steps=25)
    assert {("connect", "full"), ("connect", "filesystem"), ("woken", "full")} <= seen.keys()


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_microvms_follow_the_model(firecracker):
    assert live(firecracker, examples=6, steps=20).total() > 20


RACERS = {
    "pause": ("POST", "/pause", {}, {204, 404, 409}),
    "pause files": ("POST", "/pause", {"memory": False}, {204, 404, 409}),
    "connect": ("POST", "/connect", {"timeout": 900}, {200, 201, 404}),
    "fork": ("POST", "/fork", {"timeout": 900}, {201, 404, 409}),
    "expire": ("POST", "/timeout", {"timeout": 0}, {204, 404}),
    "kill": ("DELETE", "", {}, {204, 404}),
}


@pytest.mark.slow
@slow_on_firecracker
def test_changes_that_race_end_in_one_legal_state(request, runtime):
    server = request.getfixturevalue("unpooled" if runtime == "container" else runtime)

    def send(name):
        method, route, body, legal = RACERS[name]
        reply = server.api.request(method, f"/sandboxes/{sandbox.sandbox_id}{route}", json=body)
        assert reply.status_code in legal, f"{name}: {reply.text}"
        if name == "fork" and reply.is_success:
            with server.connect(reply.json()[0]["sandbox"]["sandboxID"]) as fork:
                assert fork.files.read("file") == "kept"
        return name, reply.status_code

    chance = random.Random(4)
    quick = [name for name in RACERS if runtime == "container" or name != "pause files"]
    for attempt in range(16 if runtime == "container" else 2):
        sandbox = server.create(lifecycle={"on_timeout": "pause"})
        sandbox.files.write("file", "kept")
        names = [name for name in quick * 2 if name != "kill" or attempt % 2]
        chance.shuffle(names)
        with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
            outcomes = list(pool.map(send, names))
        if "kill" in names:
            assert outcomes.count(("kill", 204)) == 1
            assert sandbox.sandbox_id not in ledger.states(server)
        else:
            with sandbox:
                assert sandbox.connect().files.read("file") == "kept"
    ledger.check(server)


def test_a_name_that_passes_from_snapshot_to_snapshot_always_works(container, create):
    source = create(container)
    source.create_snapshot("moving")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        creates = [
            pool.submit(lambda: container.create(template="moving").kill()) for _ in range(24)
        ]
        while not all(each.done() for each in creates):
            source.create_snapshot("moving")
    assert all(each.result() for each in creates)
    assert container.api.delete("/templates/moving").is_success


def test_only_the_resume_route_changes_what_a_deadline_does(container, create):
    sandbox = create(container, lifecycle={"on_timeout": "pause"})
    path = f"/sandboxes/{sandbox.sandbox_id}"
    for route, expected in (("connect", "pause"), ("resume", "kill")):
        sandbox.pause()
        container.api.post(f"{path}/{route}", json={"timeout": 900, "autoPause": False})
        assert container.api.get(path).json()["lifecycle"]["onTimeout"] == expected
