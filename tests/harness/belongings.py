"""Some of everything that a user stores, and the checks that a later server still has it all.

`furnish` returns an inventory: what the user knew, as plain JSON. The checks take that, and use
only what a user has: the SDK, the two APIs and the command line.
"""

import hashlib
import json

import httpx
from e2b import Secret, Template, wait_for_file

from tests.harness import counter, guests
from tests.harness.native import Box, ok
from tests.harness.servers import eventually

STATES = ("running", "paused", "suspended")
SNAPSHOT, TEMPLATE = "kept:v1", "built"

_COUNT = 41
# What changes when a sandbox loses its machine, and its server has another port.
_TOKENS = {"envdAccessToken", "trafficAccessToken"}
_OF_THE_MACHINE = {"state", "endAt", "pauseMode", "envdUnresponsiveAtPause", "domain"}
# The agent copies Debian's certificates onto each disk, and a stored disk must not have them.
_TRUST_ONLY_THE_GATEWAY = """
    cd /etc/ssl/certs && shred --iterations=0 --zero ca-certificates.crt &&
    cp /usr/local/share/ca-certificates/space.crt ca-certificates.crt"""


def content(name):
    return hashlib.shake_128(name.encode()).digest(20_000)


def furnish(server, internet):
    keys = {
        "first": server.env["E2B_API_KEY"],
        "operator": server.space("keys", "operator"),
        "zoo": server.space("keys", "create", "--team", "zoo"),
    }
    server.space("quotas", "set", "zoo", "--running", "7")
    Secret.create("token", "sesame", **server.options)
    template = (
        Template()
        .from_template("base")
        .run_cmd(_TRUST_ONLY_THE_GATEWAY, user="root")
        .run_cmd("echo by the build > built")
        .set_start_cmd("touch /dev/shm/up; exec sleep infinity", wait_for_file("/dev/shm/up"))
    )
    Template.build(template, TEMPLATE, cpu_count=1, memory_mb=256, **server.options)

    sandboxes = {state: _used_sandbox(server, internet, state) for state in STATES}
    running, paused, suspended = sandboxes.values()
    running.files.write("name", "snapshot")
    running.create_snapshot(SNAPSHOT)
    for state, sandbox in sandboxes.items():
        _out(sandbox, f"printf {state} > name; sync -f .")
    links = {state: httpx.URL(each.download_url("name")) for state, each in sandboxes.items()}
    paused.pause()
    ok(Box(server.api, suspended.sandbox_id)("POST /suspend"))
    assert [_state(server, each.sandbox_id) for each in sandboxes.values()] == list(STATES)
    return {
        "keys": keys,
        "sandboxes": {
            state: ok(server.api.get(f"/sandboxes/{each.sandbox_id}"))
            for state, each in sandboxes.items()
        },
        "links": {state: link.raw_path.decode() for state, link in links.items()},
    }


def check_adopted(server, internet, inventory):
    """For a server that has taken over sandboxes whose machines never stopped."""
    for state, described in inventory["sandboxes"].items():
        assert _state(server, described["sandboxID"]) == state
        _check_description(server, described)
    has_memory = server.runtime == "firecracker"
    _check(server, internet, inventory, STATES if has_memory else ("running", "paused"))


def check_recovered(server, internet, inventory):
    """For a server that has only what was on disk: after a restore, or a restart of the host."""
    ids = [described["sandboxID"] for described in inventory["sandboxes"].values()]
    eventually(lambda: all(_state(server, each) == "suspended" for each in ids))
    for described in inventory["sandboxes"].values():
        _check_description(server, described, but=_OF_THE_MACHINE)
    _check(server, internet, inventory, ("suspended",) if server.runtime == "firecracker" else ())


def _used_sandbox(server, internet, state):
    rules = guests.header_rule("a.test", Authorization=Secret.fill("token"))
    sandbox = server.create(
        timeout=7200,
        envs={"GREETING": "hello"},
        metadata={"owner": "é", "was": state},
        network=guests.only("a.test", rules=rules),
        lifecycle={"on_timeout": "pause"},  # A stored sandbox is opened long after its deadline.
    )
    _out(sandbox, _TRUST_ONLY_THE_GATEWAY, user="root")
    sandbox.files.write("content", content(state))
    counter.start(sandbox)
    assert counter.add(sandbox, _COUNT) == _COUNT
    _check_network(sandbox, internet)
    return sandbox


def _check(server, internet, inventory, still_counting):
    _check_keys(server, inventory["keys"])
    _check_template(server)
    _check_snapshot(server)
    for state, described in inventory["sandboxes"].items():
        sandbox = server.connect(described["sandboxID"])
        assert sandbox.files.read("content", format="bytes") == content(state)
        assert _out(sandbox, "echo $GREETING $(cat name)") == f"hello {state}"
        assert _count(sandbox) == (_COUNT if state in still_counting else None)
        _check_tokens(server, described, inventory["links"][state], state)
        _check_network(sandbox, internet)
        _check_lifecycle(server, sandbox, state)

    owner = server.connect(inventory["sandboxes"]["running"]["sandboxID"])
    ok(Box(server.api, owner.sandbox_id)("POST /rollback", json={"snapshot": SNAPSHOT}))
    _check_is_the_snapshot(server, owner)


def _check_description(server, before, but=frozenset()):
    """A later release may say more. It may give out other tokens too, if the old ones work."""
    now, but = ok(server.api.get(f"/sandboxes/{before['sandboxID']}")), but | _TOKENS
    changed = {k: (before[k], now.get(k)) for k in before.keys() - but if before[k] != now.get(k)}
    assert not changed, changed


def _check_keys(server, keys):
    def get(path, key):
        return ok(httpx.get(server.url + path, headers={"X-API-Key": keys[key]}, timeout=240))

    assert server.env["E2B_API_KEY"] == keys["first"]
    assert len(get("/v2/sandboxes", "first")) == len(STATES)
    assert get("/v2/sandboxes", "zoo") == []
    assert {team["name"] for team in get("/v1/teams", "operator")["items"]} == {"default", "zoo"}
    assert json.loads(server.space("quotas", "list", "--json"))["zoo"]["running"] == 7


def _check_template(server):
    with server.create(template=TEMPLATE) as sandbox:
        assert _out(sandbox, "cat built; ls /dev/shm") == "by the build\nup"
        assert sandbox.get_info().memory_mb == 256


def _check_snapshot(server):
    with server.create(template=SNAPSHOT) as sandbox:
        _check_is_the_snapshot(server, sandbox)


def _check_is_the_snapshot(server, sandbox):
    assert sandbox.files.read("name") == "snapshot"
    assert sandbox.files.read("content", format="bytes") == content("running")
    assert _count(sandbox) == (_COUNT if server.runtime == "firecracker" else None)


def _check_tokens(server, described, link, name):
    def read(token):
        headers = {"E2b-Sandbox-Id": described["sandboxID"], "X-Access-Token": token}
        return httpx.get(f"{server.url}/files?path=name", headers=headers, timeout=240)

    assert read(described["envdAccessToken"]).text == name
    assert read("another").status_code == 401
    assert httpx.get(server.url + link, timeout=240).text == name


def _check_network(sandbox, internet):
    internet.reset()
    assert "received" in guests.curl(sandbox, "https://a.test/")
    assert "received" not in guests.curl(sandbox, "https://b.test/")
    assert [each.headers.get("authorization") for each in internet.requests()] == ["sesame"]


def _check_lifecycle(server, sandbox, state):
    box, count = Box(server.api, sandbox.sandbox_id), _count(sandbox)
    sandbox.files.write("later", "before the pause")
    sandbox.pause()
    assert _count(sandbox.connect()) == count
    ok(box("POST /suspend"))
    assert sandbox.connect().files.read("later") == "before the pause"

    snapshot = ok(box("POST /snapshots"))["name"]
    sandbox.files.write("later", "after the snapshot")
    sandbox.files.remove("content")
    ok(box("POST /rollback", json={"snapshot": snapshot}))
    assert sandbox.files.read("later") == "before the pause"
    assert sandbox.files.read("content", format="bytes") == content(state)
    assert _count(sandbox) == (count if server.runtime == "firecracker" else None)
    ok(server.api.delete(f"/v1/templates/{snapshot}"))


def _count(sandbox):
    """None if the process that counted has gone."""
    return counter.add(sandbox, 0) if sandbox.files.exists("/dev/shm/ask") else None


def _state(server, sandbox_id):
    return ok(Box(server.api, sandbox_id)("GET "))["state"]


def _out(sandbox, script, **options):
    return sandbox.commands.run(script, timeout=240, **options).stdout.strip()
