"""A secret reaches its origin, and nothing else."""

import json
import os
import re
import shlex
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from e2b import Secret, SecretException, SecretNotFoundException

from tests.harness.guests import curl, get, header_rule, only, run, send
from tests.harness.internet import A
from tests.harness.marks import slow_on_firecracker


@pytest.fixture
def canary(internet):
    internet.reset()
    return f"sk-canary-{uuid.uuid4().hex}"


@pytest.fixture
def name():
    return f"key-{uuid.uuid4().hex[:8]}"


def bearer(secret, host="*.a.test"):
    return only(
        "*.a.test", "b.test", rules=header_rule(host, Authorization=f"Bearer {Secret.fill(secret)}")
    )


def authorizations(internet):
    return [each.headers.get("authorization") for each in internet.requests()]


@slow_on_firecracker
def test_a_canary_reaches_its_origin_and_is_found_nowhere_else(
    server, create, internet, canary, name
):
    secret = Secret.create(name, canary, **server.options)
    box = create(server, network=bearer(secret))
    # The origin echoes the header, in a header of its own and in a body that it sends in pieces.
    both = "-i --http1.1 https://x.a.test/ --next -i --http2 -X PATCH -d x https://x.a.test/"
    replies = curl(box, f"{both} | tee /root/replies; sync")
    upgrade = get("x.a.test", "/", "Connection: Upgrade", "Upgrade: websocket", last=False)
    replies += send(box, upgrade + "frame", A, tls_name="x.a.test")
    assert authorizations(internet) == [f"Bearer {canary}"] * 3
    assert replies.count("Bearer " + "*" * len(canary)) == 5

    # A value that the guest does hold shows that each search can find one.
    decoy = f"decoy-{uuid.uuid4().hex}"
    box.files.write("/root/decoy", decoy)
    holder = box.commands.run(f"x={decoy}; echo; read y", background=True, stdin=True, timeout=0)
    next(iter(holder))  # It has no child from here on, so no process ends during the search.
    run(box, "sync")
    pids = " ".join(map(str, server.pids(box)))
    disk = f"{server.data_dir}/store/sandboxes/{box.sandbox_id}/disk.ext4"
    search = Path(__file__).parents[1].joinpath("harness/search.py").read_text()
    for what in (f"file {disk}", f"memory {pids}"):
        found = server.host.sh(f"python3 -c {shlex.quote(search)} {canary[4:]},{decoy} {what}")
        assert found.split() == [decoy]

    info = server.api.get(f"/sandboxes/{box.sandbox_id}").text
    box.kill()
    audit = server.api.get("/v1/audit", params={"sandbox": box.sandbox_id})
    assert [each["secrets"] for each in audit.json()["items"] if each["secrets"]] == [[name]] * 3
    api = server.api.get("/secrets").text + server.api.get(f"/secrets/{name}").text
    assert canary[4:] not in replies + info + audit.text + api + server.log()
    records = f"cat {server.data_dir}/records/space.db*"
    assert server.host.run(f"{records} | grep -aq {name}")[0] == 0
    assert server.host.run(f"{records} | grep -aq {canary[4:]}")[0] == 1


def test_it_goes_over_verified_tls_to_its_rules_host_only(
    container, create, internet, canary, name
):
    box = create(container, network=bearer(Secret.create(name, canary, **container.options)))
    placeholder = f"-H {shlex.quote('X-Try: ' + Secret.fill(name))}"
    curl(box, f"{placeholder} http://x.a.test/ https://b.test/ https://untrusted.a.test/")
    assert authorizations(internet) == [None, None]
    curl(box, f"{placeholder} https://x.a.test/")
    assert internet.requests()[-1].headers["x-try"] == Secret.fill(name)


def test_rotation_and_deletion_apply_to_the_next_request(container, create, internet, canary, name):
    Secret.create(name, canary, **container.options)
    box = create(container, network=bearer(name))
    client = box.commands.run("socat - OPENSSL:x.a.test:443 2>&1", background=True, stdin=True)
    output = iter(client)

    def request_on_the_same_connection(ending):
        client.send_stdin(get("x.a.test", last=False))
        text = ""
        while not text.endswith(ending):
            text += next(output)[0]
        return text

    request_on_the_same_connection("0\r\n\r\n")
    assert Secret.update(name, "rotated-value", **container.options).version == 2
    request_on_the_same_connection("0\r\n\r\n")
    assert Secret.destroy(name, **container.options)
    assert "502" in request_on_the_same_connection(f"no secret has the name '{name}'\n")
    assert authorizations(internet) == [f"Bearer {canary}", "Bearer rotated-value"]


def test_a_randomised_placeholder_must_be_presented(container, create, internet, canary, name):
    secret = Secret.create(name, canary, randomized_placeholder=True, **container.options)
    box = create(container, network=bearer(secret), envs={"KEY": Secret.fill(secret)})
    curl(box, 'https://x.a.test --next -H "Authorization: Bearer $KEY" https://x.a.test')
    curl(box, "-H 'Authorization: Bearer guess' https://x.a.test")
    assert authorizations(internet) == [None, f"Bearer {canary}", None]
    assert secret.placeholder not in json.dumps(box.get_info().network)
    box.update_network(bearer(name))
    assert "no secret has the name" in curl(box, "https://x.a.test")


def test_a_value_that_would_break_a_header_fails_the_request(container, create, internet, name):
    internet.reset()
    Secret.create(name, "value\r\nX-Injected: 1", **container.options)
    assert "has a line break" in curl(create(container, network=bearer(name)), "https://x.a.test")
    assert internet.requests() == []


def test_a_rule_cannot_multiply_a_secret_without_bound(container, create, internet, canary, name):
    Secret.create(name, "x" * 32768, **container.options)
    box = create(container, network={"rules": header_rule("a.test", Big=Secret.fill(name) * 40)})
    assert "over the limit of 64 KiB" in curl(box, "https://a.test")
    assert internet.requests() == []


@pytest.mark.slow
def test_the_nearest_scope_wins(container, create, internet, canary, name, tmp_path):
    box = create(container, network=bearer(name))
    pins = ("--host", "x.a.test", "--header", "authorization")
    scopes = [
        (),
        ("--team", "default"),
        ("--template", "base"),
        ("--team", "default", "--template", "base"),
        ("--sandbox", box.sandbox_id),
    ]
    for number, scope in enumerate(scopes):
        container.host.sh(
            f"echo value-{number} | {container.command('secrets', 'set', name, *scope, *pins)}"
        )
        curl(box, "https://x.a.test")
    assert authorizations(internet) == [f"Bearer value-{number}" for number in range(5)]
    assert "may not go to y.a.test" in curl(box, "https://y.a.test")
    box.update_network({"rules": header_rule("x.a.test", Other=Secret.fill(name))})
    assert "may not go to x.a.test in Other" in curl(box, "https://x.a.test")
    assert len(internet.requests()) == 5

    box.kill()
    container.space("secrets", "delete", name, *scopes[3])
    listed = json.loads(container.space("secrets", "list", "--json"))
    left = {each["scope"] for each in listed if each["name"] == name}
    assert left == {"deployment", "team:default", "template:base"}
    assert "value-" not in container.space("secrets", "list")


@pytest.mark.slow
def test_a_secret_for_every_team_must_be_pinned_and_a_teams_own_stays_its_own(
    container, create, internet, canary, name
):
    for flags in ((), ("--host", "a.test"), ("--template", "base", "--header", "a")):
        status, output = container.host.run(
            f"echo x | {container.command('secrets', 'set', name, *flags)}"
        )
        assert (status, "must be pinned" in output) == (1, True)
    Secret.create(name, canary, **container.options)
    theirs = {**container.options, "api_key": container.space("keys", "create", "--team", "rivals")}
    assert not Secret.exists(name, **theirs)
    box = create(container, network=bearer(name), api_key=theirs["api_key"])
    assert "no secret has the name" in curl(box, "https://x.a.test")
    assert internet.requests() == []


def test_a_file_backs_a_secret(container, create, internet, canary, name, tmp_path):
    (file := tmp_path / "mounted").write_text(f"{canary}\n")
    container.space("secrets", "set", name, "--team", "default", "--file", str(file))
    box = create(container, network=bearer(name))
    curl(box, "https://x.a.test")
    file.write_text("rotated-value\r\n")
    curl(box, "https://x.a.test")
    file.unlink()
    assert "cannot be read" in curl(box, "https://x.a.test")
    assert authorizations(internet) == [f"Bearer {canary}", "Bearer rotated-value"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("sec_x", "v"),
        ("v2.x", "v"),
        ("a{b", "v"),
        ("a", ""),
        ("a", "v" * 40_000),
        ("a", "v", {"k": "v" * 1025}),
    ],
    ids=lambda arguments: repr(arguments)[:20],
)
def test_bad_secrets(container, arguments):
    with pytest.raises(SecretException, match=r"^400"):
        Secret.create(*arguments, **container.options)
    with pytest.raises(SecretNotFoundException):
        Secret.get_info(arguments[0], **container.options)


@pytest.mark.parametrize("page", ["networking", "secrets"])
def test_the_manuals_example(container, internet, page):
    text = (Path(__file__).parents[2] / f"docs/{page}.md").read_text()
    example = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    internet.names |= {"example.com": A, "httpbin.org": A}
    printed = subprocess.check_output(
        [sys.executable, "-c", example], env=os.environ | container.env, text=True
    )
    expectations = re.findall(r"print\(.*# (.*)", example)
    assert len(printed.strip().splitlines()) >= len(expectations) > 0
    assert all(expected in printed for expected in expectations)
