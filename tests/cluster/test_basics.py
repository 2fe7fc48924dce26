"""Two API replicas and two container nodes act as one server."""

import contextlib
import functools
import json
import os
import socket
import ssl
from pathlib import Path

import httpx
import obstore
import pytest
from e2b import (
    AuthenticationException,
    RateLimitException,
    Sandbox,
    SandboxException,
    Secret,
    Template,
)

from core.model.errors import HostError
from core.sandboxes.cluster import deadman
from core.storage.bucket import Bucket
from core.storage.data_dir import DataDir
from tests.harness import cluster as clusters
from tests.harness import counter, grpc_service, guests, http2_service, native
from tests.harness.hosts import ThisMachine
from tests.harness.native import Box, ok
from tests.harness.servers import eventually
from tests.harness.strangers import Stranger, create_v1

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def running(outside, internet):
    flags = (*clusters.SMALL_NODES, "--open-sandboxes", "on")
    with clusters.running(outside, "container", *flags) as cluster:
        yield cluster


@pytest.fixture
def one_on_each(cluster):
    return [cluster.create_on(node) for node in cluster.nodes]


def test_each_replica_serves_each_nodes_sandboxes(cluster, one_on_each):
    content = os.urandom(3 * 2**20)  # Too much to send twice, so it waits for the node's word.
    for replica in cluster.replicas:
        for made in one_on_each:
            sandbox = Sandbox.connect(made.sandbox_id, **cluster.through(replica))
            sandbox.files.write("large", content)
            assert sandbox.commands.run("wc -c < large").stdout == f"{len(content)}\n"
            signed = httpx.URL(sandbox.download_url("large", use_signature_expiration=600))
            assert httpx.get(cluster.url + signed.raw_path.decode()).content == content


def test_an_open_sandbox_needs_no_token_and_is_open_on_the_next_node_too(cluster):
    stranger = Stranger(cluster, create_v1(cluster.api)["sandboxID"])
    closed = Stranger(cluster, create_v1(cluster.api, secure=True)["sandboxID"])
    stranger.sdk.files.write("large", content := os.urandom(3 * 2**20))
    (first := cluster.owner(stranger.sdk)).stop()
    eventually(lambda: cluster.owner(stranger.sdk) is cluster.other_than(first), 120)
    assert stranger.sdk.commands.run("wc -c < large").stdout == f"{len(content)}\n"
    assert closed.get("/envs").status_code == 401


@pytest.mark.slow
def test_grpc_and_http2_pass_through_a_replica_and_a_node(cluster, outside):
    with cluster.create() as sandbox, grpc_service.channel(cluster.url, sandbox) as channel:
        grpc_service.start(sandbox, outside)
        grpc_service.check(channel)
        http2_service.check(cluster.url, sandbox)


def test_one_request_gets_the_metrics_of_both_nodes(cluster, one_on_each):
    ids = {sandbox.sandbox_id for sandbox in one_on_each}
    route = f"/sandboxes/metrics?sandbox_ids={','.join(ids)}"
    eventually(lambda: cluster.api.get(route).json()["sandboxes"].keys() == ids, 120)


@pytest.mark.slow
def test_a_drain_moves_what_runs_and_stores_what_is_paused(cluster):
    first, second = cluster.nodes
    running, frozen, suspended = sandboxes = [cluster.create_on(first) for _ in range(3)]
    for sandbox in sandboxes:
        sandbox.files.write("kept", sandbox.sandbox_id)
    deadline = running.get_info().end_at
    frozen.pause()
    suspended.pause(keep_memory=False)
    assert [cluster.owner(each) for each in sandboxes] == [first, first, None]

    first.stop()
    assert list(cluster.members()) == [second.name]
    assert not any(first.pids(each) for each in sandboxes)
    assert running.files.read("kept") == running.sandbox_id  # With the token that it had.
    assert running.get_info().end_at == deadline
    assert "Moving to another node" in cluster.sandbox_log(running)
    for sandbox in (frozen, suspended):
        assert sandbox.get_info().state == "paused"
        assert sandbox.connect().files.read("kept") == sandbox.sandbox_id
    assert [cluster.owner(each) for each in sandboxes] == [second] * 3


def test_a_pause_a_snapshot_a_rollback_and_a_fork_outlive_their_node(cluster):
    node = cluster.nodes[0]
    paused, source, rolled_back = sandboxes = [cluster.create_on(node) for _ in range(3)]
    for sandbox in sandboxes:
        sandbox.files.write("kept", "first")
    paused.pause()
    paused.connect().files.write("kept", "second")
    paused.pause()
    assert node.pids(paused)  # It keeps its processes for as long as its node lasts.
    snapshot = source.create_snapshot().snapshot_id
    copy = cluster.create_on(node, template=snapshot)
    Sandbox.delete_snapshot(snapshot, **cluster.options)
    source.files.write("kept", "second")
    (fork,) = source.fork(timeout=900)
    box = Box(cluster.api, rolled_back.sandbox_id)
    earlier = {"snapshot": ok(box("POST /snapshots"))["name"]}
    rolled_back.files.write("kept", "undone")
    ok(box("POST /snapshots"))
    ok(box("POST /rollback", json=earlier))
    expected = {paused: "second", source: "second", fork: "second", copy: "first"}
    expected[rolled_back] = "first"
    assert {cluster.owner(each) for each in expected} == {node}
    latecomer = cluster.create_on(node)
    latecomer.pause()
    latecomer.connect().commands.run("echo -n never stored > kept; sync kept")

    cluster.lose(node)
    assert {each.get_info().state for each in expected} == {"paused"}
    assert "with all its files" in cluster.sandbox_log(paused)
    assert {each: each.connect().files.read("kept") for each in expected} == expected

    node.start()  # With its disks, of which only the one that nobody has resumed still counts.
    eventually(lambda: "Its node is back" in cluster.sandbox_log(latecomer))
    expected[latecomer] = "never stored"
    assert {each: each.connect().files.read("kept") for each in expected} == expected
    assert os.listdir(f"{node.data_dir}/store/suspended") == []


def test_a_template_and_a_snapshot_that_are_made_once_run_on_each_node(cluster, tmp_path):
    (tmp_path / "copied").write_text("copied ")
    template = Template(file_context_path=tmp_path).from_template("base").copy("copied", "/tmp/")
    template = template.run_cmd("cat /tmp/copied /proc/sys/kernel/random/uuid > ~/built")
    Template.build(template, "once", **cluster.options)
    sandboxes = [cluster.create_on(node, template="once") for node in cluster.nodes]
    (built,) = {sandbox.files.read("built") for sandbox in sandboxes}
    assert built.startswith("copied ")

    sandboxes[0].files.write("later", "than the build")
    snapshot = sandboxes[0].create_snapshot().snapshot_id
    copy = cluster.create_on(cluster.nodes[1], template=snapshot)
    assert copy.commands.run("cat built later").stdout == f"{built}than the build"

    Template.build(template, "once", **cluster.options)  # Where its steps are cached.
    assert cluster.create(template="once").files.read("built") == built


@pytest.mark.slow
def test_a_node_that_joins_takes_no_template_away_from_its_cached_steps(cluster):
    def build(**arguments):
        template = Template().from_template("base")
        template = template.run_cmd("cat /proc/sys/kernel/random/uuid > ~/built")
        Template.build(template, "stays", **arguments, **cluster.options)
        with cluster.create(template="stays") as sandbox:
            return sandbox.files.read("built")

    for newcomer in cluster.nodes:
        newcomer.stop()
        built = build(skip_cache=True)
        cluster.restore()
        cluster.create_on(newcomer).kill()
        assert build() == built


def test_secrets_policies_and_the_audit_log_reach_each_node(cluster, one_on_each, internet):
    def sent_by(sandbox, flags=""):
        internet.reset()
        guests.curl(sandbox, f"{flags} https://a.test/")
        return [each.headers.get("authorization") for each in internet.requests()]

    secret = Secret.create("shared", "first", **cluster.options)
    rules = guests.header_rule("a.test", Authorization=Secret.fill(secret))
    for sandbox in one_on_each:
        assert sent_by(sandbox, "--insecure") == [None]  # With no rule, TLS passes through.
        sandbox.update_network(guests.only("a.test", rules=rules))
        assert sent_by(sandbox) == ["first"]
    cluster.api.post("/secrets/shared", json={"value": "second"}).raise_for_status()
    for sandbox in one_on_each:
        assert sent_by(sandbox) == ["second"]
        sandbox.update_network(guests.only("b.test"))
        sandbox.pause(keep_memory=False)
        assert sent_by(sandbox.connect()) == []

    def audited(sandbox):
        lines = cluster.api.get(f"/v1/audit?sandbox={sandbox.sandbox_id}").json()["items"]
        uses = [line["secrets"] for line in lines if line["secrets"]]
        return uses == [["shared"]] * 2 and any(line["verdict"] == "refused" for line in lines)

    eventually(lambda: all(map(audited, one_on_each)))
    printed = cluster.space("audit")
    assert all(sandbox.sandbox_id in printed for sandbox in one_on_each)


@pytest.mark.slow
def test_keys_and_quotas_hold_on_every_replica_and_node(cluster, one_on_each):
    key = cluster.space("keys", "create", "--team", "zoo")
    cluster.space("quotas", "set", "zoo", "--running", "2")
    routes = [cluster.through(replica) | {"api_key": key} for replica in cluster.replicas]
    with contextlib.ExitStack() as sandboxes:
        for of_another_team in one_on_each:
            assert Sandbox.kill(of_another_team.sandbox_id, **routes[0]) is False
        for options in routes:
            sandboxes.enter_context(Sandbox.create(**options))
        for options in routes:
            with pytest.raises(RateLimitException):
                Sandbox.create(**options)
    (made,) = (k for k in json.loads(cluster.space("keys", "list", "--json")) if k["team"] == "zoo")
    cluster.space("keys", "revoke", made["id"])
    for options in routes:
        with pytest.raises(AuthenticationException):
            Sandbox.create(**options)


@pytest.mark.slow
def test_the_operator_starts_a_public_build_through_a_replica(cluster):
    operator, name = native.operator(cluster), "code-interpreter-v1"
    started = native.ok(operator.post(f"/v1/public-templates/{name}/builds", json={"force": True}))
    operator.headers["Space-Team"] = started["team"]
    log = f"/v1/templates/{name}/builds/{started['id']}/logs"
    eventually(lambda: "apt-get" in operator.get(log).text, 120)
    native.ok(operator.delete(f"/v1/templates/{name}"))


def test_a_repeated_create_is_answered_by_the_node_that_could_still_undo_it(cluster):
    once = {"json": {"templateID": "base", "timeout": 900}, "headers": {"Idempotency-Key": "once"}}
    made = cluster.api.post("/v2/sandboxes", **once).json()["sandboxID"]
    node = cluster.owner(cluster.connect(made))
    node.host.sh(f"kill -STOP {node.pid}")
    try:
        for _ in range(3):
            with pytest.raises(httpx.ReadTimeout):
                cluster.api.post("/v2/sandboxes", **once, timeout=1)
    finally:
        node.host.sh(f"kill -CONT {node.pid}")
    for _ in range(3):
        assert cluster.api.post("/v2/sandboxes", **once).json()["sandboxID"] == made


@pytest.mark.slow
def test_a_damaged_object_is_refused_and_its_sandbox_is_kept(cluster):
    sandbox = cluster.create()
    sandbox.files.write("kept", "whole")
    sandbox.pause(keep_memory=False)
    (key,) = (key for key in cluster.s3.sizes() if sandbox.sandbox_id in key)
    whole = bytes(obstore.get(cluster.s3.store, key).bytes())
    assert len(whole) < 2**20  # The template is not part of it.
    obstore.put(cluster.s3.store, key, whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(SandboxException, match="damaged"):
        sandbox.connect()
    obstore.put(cluster.s3.store, key, whole)
    assert sandbox.connect().files.read("kept") == "whole"


@pytest.mark.slow
def test_sandboxes_serve_without_postgres_and_have_the_time_for_a_failover(cluster, one_on_each):
    credentials = {each.sandbox_id: cluster.envd(each).headers for each in one_on_each}
    cluster.postgres.stop()
    try:
        for node in cluster.nodes:  # What the process that would freeze them goes by.
            (deadline,) = deadman.DEADLINE.unpack(DataDir(Path(node.data_dir)).lease.read_bytes())
            assert deadline - deadman.now() > clusters.FAILOVER
        for replica in cluster.replicas:  # Neither has routed to them before.
            for sandbox_id, headers in credentials.items():
                url = f"{cluster.through(replica)['sandbox_url']}/envs"
                ask = functools.partial(httpx.get, url, headers=headers, timeout=60)
                eventually(lambda ask=ask: ask().is_success)
                assert ask().json()["E2B_SANDBOX_ID"] == sandbox_id
    finally:
        cluster.postgres.start()
    for process in (*cluster.nodes, *cluster.replicas):
        eventually(lambda url=process.url: httpx.get(f"{url}/metrics", timeout=60).is_success)
    for replica in cluster.replicas:  # Each leaves the database alone for a moment after a failure.
        listing = f"{cluster.through(replica)['api_url']}/v2/sandboxes"
        eventually(lambda listing=listing: cluster.api.get(listing).is_success)


@pytest.mark.slow
def test_a_node_that_s3_refuses_does_not_start(cluster, monkeypatch):
    for name, value in (cluster.s3.variables | {"AWS_SECRET_ACCESS_KEY": "wrong"}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(HostError, match="Cannot use --bucket"):
        Bucket(cluster.s3.bucket, cluster.s3.endpoint).check("checks/refused", has_worked=True)


@pytest.mark.slow
def test_a_node_that_has_never_reached_the_bucket_does_not_start(cluster):
    cluster.nodes.remove(node := cluster.add("node"))
    with cluster.s3.refusing_connections():
        node.launch()
        node.wait_until_ended()
    assert "Cannot use --bucket" in node.log()
    assert node.name not in cluster.members()


@pytest.mark.slow
def test_without_s3_a_node_starts_and_a_pause_fails_with_nothing_lost(cluster):
    sandbox = cluster.create_on(node := cluster.nodes[0])
    counter.start(sandbox)
    assert counter.add(sandbox, 1) == 1
    with cluster.s3.refusing_connections():
        node.stop("KILL")
        node.start()
        assert "Starting without S3" in node.log()
        reply = cluster.api.post(f"/sandboxes/{sandbox.sandbox_id}/pause")
        assert reply.status_code == 503
        assert "object store cannot be reached, so the sandbox is not paused" in reply.text
        assert sandbox.get_info().state == "running"
        assert counter.add(sandbox, 1) == 2
        assert cluster.create_on(node).commands.run("echo new").stdout == "new\n"
    sandbox.pause()
    assert counter.add(sandbox.connect(), 1) == 3


def test_text_that_postgres_cannot_hold_is_no_fault_of_the_servers(cluster):
    for route in (
        "/sandboxes/%00",
        "/sandboxes/metrics?sandbox_ids=%00",
        "/v2/sandboxes?metadata=a%3D%2500",
        "/v2/sandboxes?template=%00",
        "/snapshots?sandboxID=%00",
        "/templates/aliases/%00",
        "/secrets/%00",
        "/v1/audit?sandbox=%00",
    ):
        assert cluster.api.get(route).status_code in (400, 404), route
    assert cluster.api.post("/v2/sandboxes", json={"templateID": "\0"}).status_code in (400, 404)


def test_a_node_answers_nobody_but_a_replica(cluster):
    node, request = cluster.nodes[0], b"GET /health HTTP/1.1\r\nHost: node\r\n\r\n"
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    for wrap in (anonymous.wrap_socket, contextlib.nullcontext):
        answer = b""
        with (
            socket.create_connection((node.host.address, node.port), timeout=60) as plain,
            contextlib.suppress(ssl.SSLError, ConnectionError),
            wrap(plain) as connection,
        ):
            connection.sendall(request)
            answer = connection.recv(100)
        assert not answer.startswith(b"HTTP")


@pytest.mark.slow
def test_a_process_with_another_key_is_refused(cluster):
    command = f"{cluster.variables} SPACE_CLUSTER_KEY={'0' * 32} {ThisMachine.space} nodes"
    status, output = ThisMachine().run(command)
    assert status == 1
    assert "--cluster-key must be the cluster's" in output


@pytest.mark.slow
def test_the_operator_sees_nodes_and_capacity(cluster, one_on_each):
    assert cluster.space("migrate") == "The database is up to date."
    rows = [line.split()[:3] for line in cluster.space("nodes").splitlines()[1:]]
    assert rows == [[node.name, "ready", "1"] for node in cluster.nodes]
    eventually(lambda: cluster.capacity().items() >= {"sandboxes": 2, "vacancies": 38}.items())
