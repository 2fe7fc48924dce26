"""Mounts, FUSE, namespaces and Docker inside a sandbox."""

import json
import uuid

import pytest
from e2b import CommandExitException, Secret, Template

from tests.harness import debs, registry
from tests.harness.guests import header_rule, only
from tests.harness.hosts import ThisMachine
from tests.harness.internet import B
from tests.harness.marks import slow_on_firecracker
from tests.harness.servers import serving

NESTING = ("--container-nesting", "on")
# A registry is not needed: the image is a static shell, and `curl` is the sandbox's own.
DOCKERFILE = """
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "/bin"]
RUN mkdir /www && echo hello from the other > /www/index.html && ln -s usr/lib usr/lib64 /
RUN wget -qO /www/fetched http://a.test/
"""
COMPOSE = {
    "services": {
        "web": {"image": "tiny", "command": "httpd -f -h /www", "ports": ["8080:80"]},
        "client": {"image": "tiny", "command": "sleep 9999", "volumes": ["/usr:/usr:ro"]},
    }
}


@pytest.fixture
def server(request, runtime, internet):
    host = ThisMachine() if runtime == "container" else request.getfixturevalue("firecracker_host")
    with serving(host, runtime, "--disk", "1GiB", *NESTING) as running:
        yield running


def out(sandbox, script):
    return sandbox.commands.run(script, timeout=0).stdout.strip()


@slow_on_firecracker
def test_mounts_fuse_and_bubblewrap(server, outside):
    sandbox = server.create(timeout=1800)
    debs.install(sandbox, outside, "bindfs", "bubblewrap")

    out(sandbox, "sudo mount -t tmpfs none /mnt && echo in memory > /mnt/file")
    assert sandbox.files.read("/mnt/file") == "in memory\n"

    out(sandbox, "mkdir real view && sudo bindfs real view")
    sandbox.files.write("view/file", "through FUSE")
    sandbox.pause()
    assert out(sandbox.connect(), "cat real/file view/file") == "through FUSE" * 2
    out(sandbox, "mkdir own && bindfs --no-allow-other real own && fusermount3 -u own")

    jailed = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev sh -c 'echo $$'"
    assert out(sandbox, jailed) == "2"


@pytest.mark.slow
@pytest.mark.timeout(2700)
def test_chromium_runs_with_its_own_sandbox(server, outside):
    sandbox = server.create(timeout=3600, memory_mb=1024)
    debs.install(sandbox, outside, "chromium-headless-shell")
    page = "'data:text/html,<script>document.write(6 * 7)</script>'"
    assert "</script></head><body>42" in out(sandbox, f"chromium-headless-shell --dump-dom {page}")


@pytest.mark.slow
def test_a_template_builds_from_an_image_with_the_flag(registry_program, internet):
    layer = registry.archive(registry.member("var/lib/mark", b"of the image"))
    with (
        registry.running(registry_program, internet),
        serving(ThisMachine(), "container", "--egress-private-allow=localhost", *NESTING) as server,
    ):
        registry.push("marked", [layer])
        Template.build(Template().from_image(f"{registry.LOCAL}/marked"), "t", **server.options)
        assert server.create(template="t").files.read("/var/lib/mark") == "of the image"


@pytest.mark.slow
def test_a_loop_mount_in_a_microvm(firecracker, create):
    script = """truncate --size 8M image && /run/space/bin/busybox mke2fs -F image >&2
        sudo mount -o loop image /mnt && findmnt -no SOURCE /mnt"""
    assert out(create(firecracker), script) == "/dev/loop0"


@pytest.mark.parametrize(
    "script",
    ["sudo mount -t tmpfs none /mnt", "unshare --user true", "exec 2>&1; sudo cat /dev/fuse"],
)
def test_without_the_flag_a_failure_names_it(sandbox, script):
    with pytest.raises(CommandExitException, match=r"SPACE: .* with --container-nesting\.\n$"):
        sandbox.commands.run(script)


def test_other_commands_get_no_advice(sandbox):
    assert sandbox.commands.run("unshare --user true 2> /dev/stdout || true").stderr == ""
    with pytest.raises(CommandExitException) as failure:
        sandbox.commands.run("echo broken >&2; false")
    assert failure.value.stderr == "broken\n"


@pytest.mark.slow
@pytest.mark.timeout(2700)
@pytest.mark.parametrize("runtime", ["container", "firecracker"])
def test_docker_builds_and_composes_under_the_sandboxs_policy(
    firecracker_host, runtime, internet, outside
):
    """Containers need cgroup v2 for this, so they too run where microVMs do."""
    with serving(firecracker_host, runtime, "--disk", "1GiB", *NESTING) as server:
        secret = Secret.create("key", value := uuid.uuid4().hex, **server.options)
        rules = header_rule("a.test", Authorization=Secret.fill(secret))
        sandbox = server.create(timeout=3600, memory_mb=1024, network=only("a.test", rules=rules))
        debs.install(sandbox, outside, "docker.io", "docker-cli", "docker-compose")
        sandbox.files.write("app/Dockerfile", DOCKERFILE)
        sandbox.files.write("app/compose.yaml", json.dumps(COMPOSE))

        out(sandbox, "cd app && cp /run/space/bin/busybox . && sudo docker build --tag tiny .")
        out(sandbox, "cd app && sudo docker compose up --detach")

        def in_client(command):
            return out(sandbox, f"cd app && sudo docker compose exec -T client {command}")

        assert in_client("wget -qO- http://web/") == "hello from the other"
        assert out(sandbox, "curl -s localhost:8080") == "hello from the other"
        internet.reset()
        in_client("/usr/bin/curl -fsS https://a.test/")
        for denied in ("b.test", B):
            with pytest.raises(CommandExitException, match="curl: "):
                in_client(f"/usr/bin/curl -fsS http://{denied}/")
        assert [each.headers["authorization"] for each in internet.requests()] == [value]
        limited = "sudo docker run --rm --privileged -m 64m tiny cat /sys/fs/cgroup/memory.max"
        assert out(sandbox, limited) == str(64 * 2**20)
        assert "overlay" in out(sandbox, "sudo docker info --format {{.Driver}}")
