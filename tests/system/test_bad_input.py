"""Bad requests get a prompt error in E2B's shape, never a 500, and leave nothing behind."""

import gzip
import json
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from e2b_compat.envd import envelopes, filesystem, process
from tests.harness.servers import eventually
from tests.harness.strategies import json_values

STREAM = {"Content-Type": "application/connect+json"}
OCTETS = {"Content-Type": "application/octet-stream"}
MIB = 2**20


def assert_error(reply, status, words=""):
    assert (reply.status_code, reply.json()["code"]) == (status, status)
    assert words in reply.json()["message"]


def stream_error(reply):
    """The error of a stream that has nothing else in it."""
    assert (reply.status_code, reply.content[0]) == (200, 2)
    return json.loads(reply.content[5:])["error"]


def rule(headers):
    return {"rules": {"a.test": [{"transform": {"headers": headers}}]}}


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"templateID": 7}, 400, "templateID"),
        ({"templateID": "nope"}, 404, "This server has: base"),
        ({"timeout": "soon"}, 400, "timeout"),
        *(({"timeout": n}, 400, "--max-lifetime") for n in (0, -1, 86401, 10**30)),
        *(({"cpuCount": n}, 400, "--max-cpus") for n in (0, 9)),
        *(({"memoryMB": n}, 400, "--max-memory") for n in (127, 8193)),
        ({"metadata": {"a": 1}}, 400, "metadata"),
        ({"metadata": {"a": "\0"}}, 400, "NUL"),
        ({"metadata": {str(n): "" for n in range(1001)}}, 413, "1000 pairs"),
        ({"envVars": {"A=B": "c"}}, 400, "environment variable"),
        ({"envVars": {"A": "x" * 2**17}}, 400, "128 KiB"),
        ({"autoPauseMemory": False}, 400, "needs pause on timeout"),
        ({"pausedRetentionSeconds": 10**30}, 400, "retention"),
        ({"volumeMounts": [{"name": "v", "path": "/v"}]}, 400, "volume 'v' not found"),
        ({"volumeMounts": [{"name": "\0", "path": "/v"}]}, 400, "not found"),
        ({"padding": "x" * MIB}, 413, "1 MiB"),
        ({"iam": {"tokens": {"a": {}}}}, 400, "audience"),
        *(
            ({"network": network}, 400, words)
            for words, network in {
                "not names": {"denyOut": ["example.com"]},
                "ALL_TRAFFIC": {"allowOut": ["example.com"]},
                "'https://a.test' is not a host name": {"allowOut": ["https://a.test"]},
                "'10.0.0.256' is not": {"allowOut": ["10.0.0.256"]},
                "1000 entries": {"denyOut": ["1.1.1.1"] * 1001},
                "DNS servers": {"dnsServers": ["dns.test"]},
                "'*' is not": {"rules": {"*": []}},
                "not one that a rule can set": rule({"Host": "b.test"}),
                "one line": rule({"A": "b\r\nC: d"}),
                "repeat a header": rule({"A": "1", "a": "2"}),
                "not a secret's": rule({"A": "${e2b.identity.aws}"}),
                "host:port": {"egressProxy": {"address": "proxy.test"}},
                "no username": {"egressProxy": {"address": "p.test:1", "password": "x"}},
                "CA cert": {
                    "egressProxy": {"address": "p:1", "tls": {"enabled": True, "caCert": "é"}}
                },
                "mask": {"maskRequestHost": "a\r\nb"},
                "49983": {"httpsPorts": [49983]},
                "fromTheFuture": {"fromTheFuture": 1},
            }.items()
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_creates(unpooled, fields, status, words):
    before = unpooled.host.sh(f"ls {unpooled.data_dir}/store/sandboxes")
    reply = unpooled.api.post("/v2/sandboxes", json={"templateID": "base", **fields})
    assert_error(reply, status, words)
    assert unpooled.host.sh(f"ls {unpooled.data_dir}/store/sandboxes") == before


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff\xfe", b'{"templateID": "\\ud800"}', b'{"x": ' + b"[" * 99_999],
    ids=lambda body: repr(body[:20]),
)
def test_malformed_json(container, envd, body):
    assert_error(container.api.post("/sandboxes", content=body), 400)
    headers = {"Content-Type": "application/json"}
    reply = envd.post("/filesystem.Filesystem/Move", content=body, headers=headers)
    assert (reply.status_code, reply.json()["code"]) == (400, "invalid_argument")


def test_a_body_of_unstated_length_is_bounded_too(container):
    assert_error(container.api.post("/sandboxes", content=(b" " * MIB for _ in range(3))), 413)


@pytest.mark.parametrize("query", ["limit=0", "limit=101", "state=x", "nextToken=x", "metadata=a"])
def test_bad_list_queries(container, query):
    assert_error(container.api.get(f"/v2/sandboxes?{query}"), 400)


@pytest.mark.parametrize("sandbox_id", ["inope", "..%2F..", "%00", "%FF", "x" * 9000], ids=len)
def test_unknown_ids(container, envd, sandbox_id):
    assert_error(container.api.get(f"/sandboxes/{sandbox_id}"), 404)
    assert_error(envd.get("/health", headers={"E2b-Sandbox-Id": sandbox_id}), 502, "was not found")


def test_the_api_answers_a_request_that_has_envds_headers_too(container, create):
    sandbox_id = create(container).sandbox_id
    headers = {"E2b-Sandbox-Id": sandbox_id, "E2b-Sandbox-Port": "49983"}
    path = f"/sandboxes/{sandbox_id}/connect"
    assert container.api.post(path, json={"timeout": 60}, headers=headers).status_code == 200


def test_a_token_alone_leads_to_its_own_sandbox_for_as_long_as_that_runs(container, create):
    sandbox, _ = create(container), create(container)
    with container.envd(sandbox) as envd:
        del envd.headers["E2b-Sandbox-Id"]
        assert envd.get("/envs").json()["E2B_SANDBOX_ID"] == sandbox.sandbox_id
        assert envd.get("/health").status_code == 204
        assert_error(envd.get("/envs", headers={"X-Access-Token": "0" * 64}), 502)
        sandbox.kill()
        assert_error(envd.get("/health"), 502)


def test_routes_that_are_unknown_or_not_built(container):
    assert_error(container.api.get("/nowhere"), 404)
    assert_error(container.api.get("/teams/a/b/c"), 501, "teams")
    assert_error(container.api.post("/templates"), 501, "templates")


START = envelopes.message(b'{"process": {"cmd": "true"}}')


@pytest.mark.parametrize(
    "body",
    [
        *(b"", b"\0\0", START[:-1], START * 2, b"\1" + START[1:], b"\0\xff\xff\xff\xff"),
        *(
            envelopes.message(json.dumps({"process": config}).encode())
            for config in (
                {"cmd": ""},
                {"cmd": "a\0b"},
                {"cmd": "true", "args": [1]},
                {"cmd": "true", "args": ["x" * 2**17]},
                {"cmd": "true", "args": ["x" * 100_000] * 50},
                {"cmd": "true", "cwd": "/nowhere"},
            )
        ),
    ],
    ids=lambda body: repr(body[:50]),
)
def test_bad_starts(envd, sandbox, body):
    reply = envd.post("/process.Process/Start", content=body, headers=STREAM)
    assert stream_error(reply)["code"] == "invalid_argument"
    assert sandbox.commands.list() == []


paths = st.sampled_from(["", "a", "a/b", "~x", "/proc/1/root", "\0", "x" * 300, "/dev/null"])
selectors = st.fixed_dictionaries({}, optional={"pid": st.integers(), "tag": st.text(max_size=3)})
messages = st.dictionaries(
    st.sampled_from(
        ["path", "depth", "process", "input", "signal", "pty", "watcherId", "recursive"]
    ),
    json_values | paths | selectors,
) | st.fixed_dictionaries({"source": paths, "destination": paths})
UNARY = [
    *(
        f"/process.Process/{n}"
        for n in process.METHODS
        if n not in ("Start", "Connect", "StreamInput")
    ),
    *(f"/filesystem.Filesystem/{name}" for name in filesystem.METHODS if name != "WatchDir"),
]


def test_no_message_causes_a_500(container, create):
    client = container.envd(create(container))

    @settings(max_examples=600)
    @given(st.sampled_from(UNARY), messages)
    def check(method, message):
        headers = {"Content-Type": "application/json"}
        reply = client.post(method, content=json.dumps(message), headers=headers)
        assert reply.status_code < 500, reply.text
        assert reply.is_success or isinstance(reply.json()["code"], str)

    check()


@pytest.mark.parametrize("size", [10, 3 * MIB])
@pytest.mark.parametrize("fault", ["gzip", "multipart", "disconnect"])
def test_a_broken_upload_changes_nothing(container, sandbox, envd, fault, size):
    sandbox.files.write("/tmp/up/old", "precious", metadata={"kept": "yes"})
    for name in ("old", "new"):
        url = f"/files?path=/tmp/up/{name}"
        if fault == "gzip":
            headers = {**OCTETS, "Content-Encoding": "gzip"}
            assert_error(
                envd.post(url, content=gzip.compress(bytes(size))[:-4], headers=headers), 400
            )
        elif fault == "multipart":
            headers = {"Content-Type": "multipart/form-data; boundary=b"}
            body = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + bytes(size)
            assert_error(envd.post(url, content=body, headers=headers), 400)
        else:
            headers = {**envd.headers, **OCTETS, "Content-Length": size + 1}
            head = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
            with socket.create_connection((container.host.address, container.port)) as connection:
                connection.sendall(f"POST {url} HTTP/1.1\r\n{head}\r\n".encode() + bytes(size))
                connection.shutdown(socket.SHUT_WR)
                assert connection.recv(1) == b""
    eventually(lambda: [entry.name for entry in sandbox.files.list("/tmp/up")] == ["old"])
    assert sandbox.files.read("/tmp/up/old") == "precious"
    assert sandbox.files.get_info("/tmp/up/old").metadata == {"kept": "yes"}


def test_bad_file_requests(sandbox, envd):
    sandbox.commands.run("mkfifo /tmp/pipe")
    for path in ("/tmp/pipe", "/dev/zero", "/tmp", "~other", "%00", "x" * 300):
        assert_error(envd.get(f"/files?path={path}"), 400)
        assert_error(envd.post(f"/files?path={path}", content=b"x", headers=OCTETS), 400)
    assert_error(envd.post("/files", content=b"x", headers=OCTETS), 400, "names no file")
    assert_error(envd.post("/files?path=a", json={}), 400, "Content-Type")
    assert_error(envd.post("/files?path=/etc/passwd/a", content=b"x", headers=OCTETS), 400)
    assert_error(envd.post("/files", files=[("file", ("a", b"1")), ("file", ("./a", b"2"))]), 400)
    too_much = {**OCTETS, "X-Metadata-A": "x" * 4096}
    assert_error(envd.post("/files?path=b", content=b"x", headers=too_much), 400, "4096")
    assert not sandbox.files.exists("b")


def test_the_most_metadata_allowed_fits(sandbox):
    metadata = {"a": "x" * (4096 - len("user.e2b.a"))}
    sandbox.files.write("labelled", "x", metadata=metadata)
    assert sandbox.files.get_info("labelled").metadata == metadata


def test_odd_files_can_still_be_listed(sandbox):
    script = r"mkdir /tmp/odd; cd /tmp/odd; touch $'\xff'; touch -d 1910-01-01 old; ln -s loop loop"
    sandbox.commands.run(script)
    assert {entry.name for entry in sandbox.files.list("/tmp/odd")} >= {"?", "old"}


@pytest.mark.parametrize("size", [3, MIB])
def test_an_offer_to_upgrade_does_not_cost_a_request_its_body(sandbox, envd, size):
    headers = {**OCTETS, "Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    for content in (b"x" * size, iter([b"x" * size])):
        assert envd.post("/files?path=offered", content=content, headers=headers).is_success
        assert envd.get("/files?path=offered", headers=headers).content == b"x" * size


def test_files_that_the_kernel_will_not_serve(sandbox, envd):
    sandbox.commands.run("cp /bin/sleep /tmp/busy")
    busy = sandbox.commands.run("exec /tmp/busy 60", background=True)
    eventually(lambda: sandbox.files.read(f"/proc/{busy.pid}/comm") == "busy\n")
    assert_error(envd.post("/files?path=/tmp/busy", content=b"x", headers=OCTETS), 400, "busy")
    assert_error(envd.get("/files?path=/proc/self/mem"), 400)
    busy.kill()
