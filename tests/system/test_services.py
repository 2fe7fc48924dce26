"""systemd in a sandbox. Containers need cgroup v2 for it, so they too run where microVMs do."""

import pytest
from e2b import CommandExitException, Template

from core.host import cgroups, programs
from tests.harness import debs, registry
from tests.harness.marks import slow_except
from tests.harness.servers import eventually, serving

RUNTIMES = ["container", "firecracker"]
UNIT = """
[Service]
User=user
PrivateTmp=yes
ExecStart=/bin/sh -c 'echo "started with $SSL_CERT_FILE"; exec sleep infinity'
[Install]
WantedBy=multi-user.target
"""


@pytest.fixture
def server(firecracker_host, runtime):
    flags = ("--disk", "1GiB", "--max-template-size", "1GiB", "--ready-timeout", "20m")
    with serving(firecracker_host, runtime, *flags) as running:
        yield running


def out(sandbox, script):
    return sandbox.commands.run(script, timeout=0).stdout.strip()


def fork_of(sandbox):
    (fork,) = sandbox.fork(count=1, timeout=1800)
    return fork


@pytest.mark.parametrize("runtime", slow_except(RUNTIMES, "container"))
def test_systemd_starts_at_the_first_call_and_runs_a_unit(server):
    sandbox = server.create(timeout=1800)
    sandbox.files.write("/tmp/kept", "still here")
    earlier = sandbox.commands.run("exec cat", background=True, stdin=True, timeout=0)
    assert out(sandbox, "cat /proc/1/comm") == "init"

    sandbox.files.write("/etc/systemd/system/mine.service", UNIT, user="root")
    out(sandbox, "sudo systemctl enable --now mine")

    assert out(sandbox, "cat /proc/1/comm") == "systemd"
    assert out(sandbox, "systemctl is-system-running --wait || systemctl --failed") == "running"
    pid = out(sandbox, "systemctl show --value --property MainPID mine")
    assert out(sandbox, f"ps -o user=,args= {pid}").split() == ["user", "sleep", "infinity"]
    eventually(lambda: "started with /etc/ssl" in out(sandbox, "journalctl --unit mine"), 120)
    assert sandbox.files.read("/tmp/kept") == "still here"
    earlier.send_stdin("so is this")
    earlier.close_stdin()
    assert earlier.wait().stdout == "so is this"

    sandbox.pause()
    assert out(sandbox.connect(), "systemctl show --value --property MainPID mine") == pid


@pytest.mark.slow
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_unit_that_a_template_enables_runs_from_the_start_and_after_a_poweroff(server):
    enable = f"cat > /etc/systemd/system/mine.service <<'END'{UNIT}END\nsystemctl enable mine"
    template = Template().from_template("base").run_cmd(enable, user="root")
    Template.build(template, "served", cpu_count=1, memory_mb=512, **server.options)
    sandbox = server.create(template="served", timeout=1800)
    # systemctl would start systemd, so look without it.
    eventually(lambda: out(sandbox, "pgrep -cfx 'sleep infinity' || true") == "1", 60)

    out(sandbox, "echo kept > file; sudo systemd-run --on-active=1 systemctl poweroff")
    eventually(lambda: sandbox.get_info().state == "paused", 240)

    assert sandbox.connect().files.read("file") == "kept\n"
    eventually(lambda: out(sandbox, "pgrep -cfx 'sleep infinity' || true") == "1", 300)


@pytest.mark.slow
@pytest.mark.timeout(2700)
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_postgresql_from_apt_runs_and_survives_a_fork(server, outside):
    def sql(sandbox, statement):
        return out(sandbox, f"cd /; sudo -u postgres psql -qAtc '{statement}'")

    sandbox = server.create(timeout=3600)
    debs.install(sandbox, outside, "postgresql")
    sql(sandbox, "CREATE TABLE kept AS SELECT 42")

    fork = fork_of(sandbox)

    eventually(lambda: "accepting" in out(fork, "pg_isready || true"), 300)
    assert out(fork, "systemctl is-active postgresql@17-main") == "active"
    assert sql(fork, "TABLE kept") == sql(sandbox, "TABLE kept") == "42"


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["container"])
def test_a_start_command_uses_the_older_systemd_of_an_image(
    server, outside, registry_program, internet, tmp_path
):
    layer = tmp_path / "layer.tar"
    make = ["mmdebstrap", "--quiet", "--variant=apt", "--include=systemd,dbus,sudo", "bookworm"]
    programs.run(*outside, "unshare", "--mount", *make, layer)
    template = (
        Template()
        .from_image(f"{registry.REMOTE}/old", **registry.LOGIN)
        .run_cmd(f"cat > /etc/systemd/system/mine.service <<'END'{UNIT}END", user="root")
        .run_cmd("echo kept > /tmp/file")
        .set_start_cmd("sudo systemctl start mine", "systemctl is-active mine")
    )
    with registry.running(registry_program, internet):
        registry.push("old", [layer.read_bytes()])
        Template.build(template, "old", cpu_count=1, on_build_logs=print, **server.options)

    sandbox = server.create(template="old")
    assert out(sandbox, "systemctl is-system-running --wait || systemctl --failed") == "running"
    assert out(sandbox, "systemctl is-active mine; cat /tmp/file").split() == ["active", "kept"]


def test_on_this_host_systemd_answers_or_the_failure_names_the_cause(container, create):
    try:
        said = create(container).commands.run("sudo systemctl is-active -- -.mount").stdout
    except CommandExitException as failure:
        said = failure.stderr
    assert ("active\n" if cgroups.is_v2() else "the host of this sandbox has cgroup v1") in said
