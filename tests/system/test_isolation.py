"""What a sandbox, a team and a token cannot reach."""

import json

import httpx
import pytest
from e2b import CommandExitException, Sandbox

from core.guest.agent import trust, wire
from core.network import link
from tests.harness.marks import NESTED

CAP_SYS_ADMIN = 21


@pytest.fixture(params=["container", NESTED, "firecracker"])
def runtime(request):
    return request.param


def test_a_sandboxs_namespace_has_one_link(server, create):
    sandbox = create(server)
    pid = server.pids(sandbox, "keeper/" if server.runtime == "container" else "")[0]
    handle = f"/proc/{pid}/" + ("fd/0" if server.runtime == "container" else "ns/net")
    links = json.loads(server.host.sh(f"nsenter --net={handle} ip -json link show up"))
    assert [each["ifname"] for each in links if each] == [link.HOST_DEVICE]


def test_the_agent_ignores_the_guests_own_programs(server, create):
    sandbox = create(server)
    sandbox.files.write("call", wire.frame(wire.Kind.CALL, b'{"op": "hello"}'))
    for address in ("127.0.0.1", link.GUEST_ADDRESS):
        script = f"exec 3<> /dev/tcp/{address}/{wire.PORT}; cat call >&3; wc -c <&3"
        assert sandbox.commands.run(f"{script}; true").stdout == "0\n"


def test_a_command_inherits_nothing_from_the_agent(server, create):
    sandbox = create(server)
    script = "grep -E '^Sig(Ign|Blk)' /proc/self/status; env"
    blocked, ignored, *env = sandbox.commands.run(script).stdout.splitlines()
    assert sandbox.commands.run("ls /proc/$$/fd; true").stdout.split() == ["0", "1", "2"]
    assert int(blocked.split()[1], 16) == int(ignored.split()[1], 16) == 0
    assert {line.partition("=")[0] for line in env} == {
        *("HOME", "USER", "LOGNAME", "PATH", "LANG", "PWD", "SHLVL", "_"),
        *("E2B_SANDBOX", "E2B_SANDBOX_ID", "E2B_TEMPLATE_ID"),
        *trust.ENV,
    }


def test_root_can_neither_see_nor_end_the_agent(server, create):
    sandbox = create(server)
    assert sandbox.commands.run("ps -eo comm=; true").stdout.split() == ["init", "bash", "ps"]
    sandbox.commands.run(
        "kill -INT 1; kill -TERM 1; kill -KILL 1; kill -KILL -1; true", user="root"
    )
    assert sandbox.commands.run("echo alive").stdout == "alive\n"


def test_a_containers_root_is_nobody_on_the_host(container, create):
    sandboxes = create(container), create(container)
    maps = [each.files.read("/proc/self/uid_map").split() for each in sandboxes]
    assert maps[0][1] != maps[1][1]
    assert min(int(first_uid) for _, first_uid, _ in maps) > 65535
    for script in (
        "unshare --user true",
        "mount -t tmpfs none /mnt",
        "ip link set eth0 down",
        "mknod /tmp/disk b 7 0",
        "touch /run/space/file",
        "echo 1 > /proc/sys/net/ipv4/ip_forward",
        "echo max > $(find /sys/fs/cgroup -name pids.max)",
        "python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'",
    ):
        with pytest.raises(CommandExitException):
            sandboxes[0].commands.run(script, user="root")
    status = sandboxes[0].commands.run("cat /proc/self/status /proc/1/status", user="root").stdout
    held = [int(line.split()[1], 16) for line in status.splitlines() if line.startswith("Cap")]
    assert [each & 1 << CAP_SYS_ADMIN for each in held] == [0] * 10


@pytest.mark.slow
def test_with_nesting_it_still_is(nested, create):
    sandbox, neighbour = create(nested), create(nested)
    for script in (
        "mknod /tmp/disk b 7 0",
        "mount -o remount,rw /run/space && touch /run/space/file",
        "cat /proc/sys/kernel/panic > /tmp/same && cat /tmp/same > /proc/sys/kernel/panic",
        "cd /sys/fs/cgroup; mount -o remount,rw pids; echo max > $(ls pids.max pids/pids.max)",
        "python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'",
        "date --set now",
    ):
        with pytest.raises(CommandExitException):
            sandbox.commands.run(script, user="root")
    look = "umount /sys/devices/virtual/block && cat /sys/block/loop*/loop/backing_file"
    assert neighbour.sandbox_id not in sandbox.commands.run(look, user="root").stdout


def test_a_team_sees_only_its_own(container, create):
    ours = create(container)
    key = container.space("keys", "create", "--team", "others")
    theirs = create(container, api_key=key)
    listed = Sandbox.list(**{**container.options, "api_key": key}).next_items()
    assert [each.sandbox_id for each in listed] == [theirs.sandbox_id]

    route, info = f"/sandboxes/{ours.sandbox_id}", ours.get_info()
    for method, path in (
        *(("POST", f"{route}/{action}") for action in ("connect", "timeout", "refreshes")),
        ("POST", f"/v2{route}/connect"),
        ("GET", route),
        ("DELETE", route),
    ):
        reply = container.api.request(method, path, json={"timeout": 0}, headers={"X-API-Key": key})
        assert reply.status_code == 404
    assert ours.get_info() == info


@pytest.mark.parametrize("key", [None, "e2b_" + "0" * 40, "' OR 1=1 --", b"\xff"])
def test_a_wrong_key_gets_nothing(container, key):
    for method, path in (("GET", "/v2/sandboxes"), ("POST", "/sandboxes"), ("GET", "/templates")):
        headers = {"X-API-Key": key} if key else {}
        reply = httpx.request(method, container.url + path, headers=headers)
        assert reply.status_code == reply.json()["code"] == 401


def test_only_a_sandboxs_own_token_opens_it(container, create):
    target, other = create(container), create(container)
    client = container.envd(target)
    others_token = container.envd(other).headers["X-Access-Token"]
    for token in ("", others_token, container.env["E2B_API_KEY"], b"\xff"):
        for method, path in (
            ("GET", "/files?path=/etc/passwd"),
            ("POST", "/files?path=planted"),
            ("GET", "/envs"),
            ("POST", "/process.Process/Start"),
            ("POST", "/filesystem.Filesystem/ListDir"),
        ):
            assert (
                client.request(method, path, headers={"X-Access-Token": token}).status_code == 401
            )
    signed_for_other = other.download_url("/etc/passwd")
    assert httpx.get(signed_for_other).status_code == 200
    assert (
        httpx.get(signed_for_other, headers={"E2b-Sandbox-Id": target.sandbox_id}).status_code
        == 401
    )


def test_no_credential_is_in_the_records(container, create):
    sandbox = create(container)
    token = container.envd(sandbox).headers["X-Access-Token"]
    records = f"cat {container.data_dir}/records/space.db*"
    assert container.host.run(f"{records} | grep -aq {sandbox.sandbox_id}")[0] == 0
    for secret in (token, container.env["E2B_API_KEY"]):
        assert container.host.run(f"{records} | grep -aq {secret}")[0] == 1
    assert token not in container.log()


def test_a_guests_page_cannot_run_as_the_server(container, create):
    sandbox = create(container)
    name = 'page\r\nSet-Cookie: a=b".html'
    sandbox.files.write(name, "<script>alert(1)</script>")
    headers = httpx.get(sandbox.download_url(name)).headers
    assert headers["content-security-policy"] == "sandbox"
    assert "set-cookie" not in headers
