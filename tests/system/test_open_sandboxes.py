"""`--open-sandboxes`: which sandboxes take a call that has no token, and for how long."""

import httpx
import pytest
from e2b import AuthenticationException

from tests.harness import native
from tests.harness.hosts import ThisMachine
from tests.harness.key_changes import PROMISED_SECONDS, Holder
from tests.harness.native import ok
from tests.harness.servers import eventually, serving
from tests.harness.strangers import Stranger, create_v1

ON = ["--open-sandboxes", "on"]
PRIVATE = {"allowPublicTraffic": False}
INTERPRETER = {"E2b-Sandbox-Port": "49999"}


@pytest.fixture(scope="module")
def opened():
    with serving(ThisMachine(), "container", *ON) as server:
        server.give_back_spare_disk()
        yield server


def fork(server, sandbox_id):
    (made,) = ok(server.api.post(f"/sandboxes/{sandbox_id}/fork", json={"timeout": 900}))
    return Stranger(server, made["sandbox"]["sandboxID"])


@pytest.mark.parametrize("body", [{}, {"secure": False}, {"secure": False, "network": PRIVATE}])
def test_by_default_every_sandbox_needs_its_token(container, body):
    made = create_v1(container.api, **body)
    with container.connect(made["sandboxID"]):
        stranger = Stranger(container, made["sandboxID"])
        assert stranger.get("/envs").status_code == 401
        token = {"X-Access-Token": made["envdAccessToken"]}
        assert stranger.get("/envs", token).status_code == 200


@pytest.mark.parametrize("body", [{}, {"secure": False}])
def test_an_open_sandbox_takes_commands_and_files_with_no_token(opened, body):
    made = create_v1(opened.api, **body)
    assert "envdAccessToken" not in made
    stranger = Stranger(opened, made["sandboxID"])
    stranger.sdk.files.write("file", "text")
    assert stranger.sdk.commands.run("cat file").stdout == "text"
    assert stranger.get("/files?path=file", {"X-Access-Token": "wrong"}).text == "text"
    assert stranger.get("/files?path=file&signature=v1_wrong").text == "text"
    assert opened.connect(stranger.id).files.read("file") == "text"
    stranger.sdk.commands.run("python3 -m http.server 49999", background=True)
    eventually(lambda: stranger.get("/file", INTERPRETER).text == "text")
    assert httpx.get(f"{opened.url}/files?path=file").status_code == 401  # It must be named.


def test_every_other_kind_of_sandbox_stays_closed(opened):
    source = create_v1(opened.api)["sandboxID"]
    secure = create_v1(opened.api, secure=True)["sandboxID"]
    snapshot = ok(opened.api.post(f"/sandboxes/{source}/snapshots", json={}))["snapshotID"]
    v2 = {"templateID": snapshot, "secure": False}
    closed = [
        secure,
        fork(opened, secure).id,
        ok(opened.api.post("/v2/sandboxes", json=v2))["sandboxID"],
        ok(opened.api.post("/v1/sandboxes"))["id"],
        ok(opened.api.post(f"/v1/sandboxes/{source}/fork", json={}))["sandboxes"][0]["id"],
    ]
    for stranger in (Stranger(opened, each) for each in closed):
        assert stranger.get("/envs").status_code == 401
        assert stranger.get("/", INTERPRETER).status_code == 401
    assert fork(opened, source).get("/envs").status_code == 200


def test_an_open_sandbox_cannot_have_private_ports_even_from_a_snapshot(opened):
    private = create_v1(opened.api, secure=True, network=PRIVATE)["sandboxID"]
    snapshot = ok(opened.api.post(f"/sandboxes/{private}/snapshots", json={}))["snapshotID"]
    for body in ({"templateID": "base", "network": PRIVATE}, {"templateID": snapshot}):
        refused = opened.api.post("/sandboxes", json=body)
        assert refused.status_code == 400
        assert "'secure' flag" in refused.json()["message"]


def test_a_secure_create_is_no_retry_of_an_open_one(opened):
    def create(secure):
        body = {"templateID": "base", "secure": secure}
        return opened.api.post("/sandboxes", json=body, headers={"Idempotency-Key": "once"})

    assert ok(create(False)) == ok(create(False))
    assert create(True).status_code == 409


def test_calls_with_no_token_count_against_the_team(opened):
    holder = Holder(opened, operator := native.operator(opened), "limited")
    stranger = Stranger(opened, create_v1(holder.api)["sandboxID"])
    ok(operator.patch("/v1/quotas/limited", json={"requests": 1}))
    eventually(lambda: stranger.get("/envs").status_code == 429)


def test_revoking_the_creating_key_closes_the_sandbox_and_its_forks(opened):
    leaver = Holder(opened, operator := native.operator(opened), "default")
    stranger = Stranger(opened, create_v1(leaver.api)["sandboxID"])
    forked, kept = fork(opened, stranger.id), opened.connect(stranger.id)
    stream = stranger.sdk.commands.run("sleep 600", background=True, timeout=0)
    other_stream = kept.commands.run("read x; echo $x", background=True, stdin=True, timeout=0)
    ok(operator.delete(f"/v1/keys/{leaver.key_id}"))
    eventually(lambda: stranger.get("/envs").status_code == 401, PROMISED_SECONDS)
    assert forked.get("/envs").status_code == 401
    with pytest.raises(AuthenticationException, match="revoked"):
        stream.wait()
    kept.commands.send_stdin(other_stream.pid, "still here\n")
    assert other_stream.wait().stdout == "still here\n"


def test_it_stays_open_through_pauses_and_restarts_but_only_while_the_setting_is_on(opened):
    def restart(switch):
        opened.stop()
        opened.flags[-1] = switch
        opened.start()

    def pause():
        assert opened.api.post(f"/sandboxes/{stranger.id}/pause").status_code == 204

    stranger = Stranger(opened, create_v1(opened.api, autoResume={"enabled": True})["sandboxID"])
    pause()
    restart("off")
    assert stranger.get("/envs").status_code == 401
    assert stranger.get("/health").status_code == 403
    assert opened.connect(stranger.id).commands.run("echo token").stdout == "token\n"
    meanwhile = Stranger(opened, create_v1(opened.api)["sandboxID"]), fork(opened, stranger.id)
    restart("on")
    assert [each.get("/envs").status_code for each in meanwhile] == [401, 401]
    pause()
    assert stranger.sdk.commands.run("echo awake").stdout == "awake\n"
