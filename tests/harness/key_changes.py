"""Revoking and rotating keys under busy clients, for a single server and a cluster alike."""

import contextlib
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import sub

import httpx
import pytest
from e2b import AuthenticationException, Sandbox, SandboxException, Secret

from tests.harness import native
from tests.harness.guests import curl, header_rule, only
from tests.harness.native import Box, ok, refusal
from tests.harness.servers import eventually

PROMISED_SECONDS = 5


class Holder:
    """Someone with a key of their own."""

    def __init__(self, endpoint, operator, team):
        made = ok(operator.post("/v1/keys", json={"team": team}))
        self.key_id, self.options = made["id"], endpoint.options | {"api_key": made["key"]}
        self.api = httpx.Client(
            base_url=endpoint.url, headers={"X-API-Key": made["key"]}, timeout=240
        )

    def create(self, **arguments):
        return Sandbox.create(timeout=900, **arguments, **self.options)

    def connect(self, sandbox):
        return Sandbox.connect(sandbox.sandbox_id, **self.options)


class Belongings:
    """A team's data of each kind, all of which holds one canary."""

    def __init__(self, holder):
        self.holder, self.canary = holder, f"canary-{secrets.token_hex(16)}"
        Secret.create(name := f"s{secrets.token_hex(4)}", self.canary, **holder.options)
        rules = header_rule("x.a.test", Authorization=Secret.fill(name), Literal=self.canary)
        made = holder.create(envs={"KEPT": self.canary}, network=only("x.a.test", rules=rules))
        made.commands.run("echo $KEPT > kept")
        with contextlib.suppress(SandboxException):
            made.commands.run(f"false {self.canary}")
        self.snapshot, self.sandbox = made.create_snapshot().snapshot_id, made
        made.pause(keep_memory=False)

    def check(self, internet):
        with self.holder.create(template=self.snapshot) as copy:
            for each in (copy, self.holder.connect(self.sandbox)):
                assert each.commands.run("echo $KEPT; cat kept").stdout.split() == [self.canary] * 2
                internet.reset()
                curl(each, "https://x.a.test/")
                (seen,) = internet.requests()
                assert seen.headers["authorization"] == seen.headers["literal"] == self.canary
        self.sandbox.pause(keep_memory=False)
        timeline = self.holder.api.get(f"/v1/sandboxes/{self.sandbox.sandbox_id}/timeline")
        assert f"false {self.canary}" in timeline.text


@contextlib.contextmanager
def busy(holder):
    """Clients that create, use, suspend and kill sandboxes. They must see no error."""

    def see_one_through():
        with holder.create(envs={"WORD": (word := secrets.token_hex(4))}) as sandbox:
            sandbox.commands.run("echo $WORD > word")
            sandbox.pause(keep_memory=False)
            again = holder.connect(sandbox)
            assert again.commands.run("echo $WORD; cat word").stdout.split() == [word] * 2
            assert httpx.get(again.download_url("word"), timeout=240).text == f"{word}\n"

    def work(number):
        while not enough.is_set():
            see_one_through()
            rounds[number] += 1

    def flows():
        before = list(rounds)
        eventually(lambda: any(w.done() for w in workers) or min(map(sub, rounds, before)), 240)

    enough, rounds = threading.Event(), [0, 0]
    with ThreadPoolExecutor() as threads:
        workers = [threads.submit(work, number) for number in range(len(rounds))]
        try:
            flows()
            yield
            flows()
        finally:
            enough.set()
    for worker in workers:
        worker.result()


def check_revocation(endpoint, operator):
    leaver, stayer = (Holder(endpoint, operator, "revoking") for _ in range(2))
    sandbox = leaver.create(network={"allow_public_traffic": False})
    kept, box = stayer.connect(sandbox), Box(leaver.api, sandbox.sandbox_id)
    sandbox.files.write("file", "text")
    sandbox.commands.run("python3 -m http.server 8000", background=True, timeout=0)
    port = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "8000"}
    template = ok(leaver.api.post("/v3/templates", json={"name": "mine"}))["templateID"]
    link = ok(leaver.api.get(f"/templates/{template}/files/digest"))["url"]

    def statuses(each):
        token = {"e2b-traffic-access-token": each.traffic_access_token}
        return [
            httpx.get(each.download_url("file")).status_code,
            httpx.get(f"{endpoint.url}/file", headers=port | token).status_code,
        ]

    eventually(lambda: statuses(sandbox) == [200, 200])
    assert httpx.put(link, content=b"files").status_code == 200
    stream = sandbox.commands.run("sleep 600", background=True, timeout=0)
    other_stream = kept.commands.run("read x; echo $x", background=True, stdin=True, timeout=0)
    with (
        busy(stayer),
        box.start("bash", terminal={}) as terminal,
        native.stream(leaver.api, "GET", "/v1/events") as events,
    ):
        ok(operator.delete(f"/v1/keys/{leaver.key_id}"))
        revoked_at = time.monotonic()
        assert refusal(leaver.api.get("/v1/me")) == (401, "unauthorized")
        for each in (terminal, events):
            assert list(each)[-1]["error"]["code"] == "unauthorized"
        with pytest.raises(AuthenticationException, match="revoked"):
            stream.wait()
        print(f"The streams ended after {time.monotonic() - revoked_at:.1f} s.")
        assert statuses(sandbox) == [401, 403]
        eventually(lambda: httpx.put(link, content=b"files").status_code == 401, PROMISED_SECONDS)
        with pytest.raises(AuthenticationException):
            sandbox.commands.run("true")

    assert statuses(kept) == [200, 200]
    kept.commands.send_stdin(other_stream.pid, "still here\n")
    assert other_stream.wait().stdout == "still here\n"
    assert stayer.connect(sandbox).commands.kill(stream.pid)
    kept.kill()


def check_token_rotation(endpoint, operator):
    holder = Holder(endpoint, operator, "rotating")
    with holder.create() as old:
        stream = old.commands.run("sleep 600", background=True, timeout=0)
        with busy(holder):
            endpoint.space("keys", "rotate", "tokens")
            new = holder.connect(old)
            assert old.commands.run("echo both").stdout == new.commands.run("echo both").stdout
        with busy(holder):
            endpoint.space("keys", "retire", "tokens")
            with pytest.raises(AuthenticationException, match="retired"):
                stream.wait()
        assert new.commands.kill(stream.pid)


def check_encryption_rotation(endpoint, operator, internet, data_keys):
    """`data_keys` returns the ids of all the root and data keys."""
    belongings = Belongings(holder := Holder(endpoint, operator, "rotating"))
    before = data_keys()
    with busy(holder):
        endpoint.space("keys", "rotate", "encryption")
    assert len(before) >= 2
    assert not before & data_keys()
    belongings.check(internet)
    belongings.sandbox.kill()


def check_withdrawal(endpoint, operator, internet, kms, meanwhile=lambda: None):
    ours, theirs = (Belongings(Holder(endpoint, operator, name)) for name in ("bank", "shop"))
    bank, arn, route = ours.holder, kms.new_key(), "/v1/teams/bank/data-key"
    missing = arn[:-12] + "0" * 12
    assert refusal(operator.put(route, json={"kms_key": missing})) == (403, "key_withdrawn")
    assert refusal(operator.put(route, json={"kms_key": "alias/a"})) == (400, "invalid_request")
    with busy(bank):
        ok(operator.put(route, json={"kms_key": arn}))
    assert arn in endpoint.space("teams", "list")
    running, doomed = bank.create(), bank.create()
    stream = running.commands.run("sleep 600", background=True, timeout=0)

    kms.client.disable_key(KeyId=arn)
    with pytest.raises(SandboxException, match="KMS refuses"):
        stream.wait()
    meanwhile()
    resume = f"/v1/sandboxes/{ours.sandbox.sandbox_id}/wake"
    eventually(lambda: all(bank.api.get("/v1/me").status_code == 403 for _ in range(10)))
    assert refusal(bank.api.post(resume)) == (403, "key_withdrawn")
    assert refusal(operator.post(resume, headers={"Space-Team": "bank"})) == (403, "key_withdrawn")
    assert doomed.kill()
    theirs.check(internet)

    kms.client.enable_key(KeyId=arn)
    eventually(lambda: all(bank.api.get("/v1/me").is_success for _ in range(10)))
    ours.check(internet)
    eventually(lambda: "received" in curl(running, "-m 2 a.test"))
    ok(operator.put(route, json={"kms_key": None}))
    for each in (running, ours.sandbox, theirs.sandbox):
        each.kill()
