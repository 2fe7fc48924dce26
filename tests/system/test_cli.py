"""The `space` command, as an operator uses it."""

import json
import os
import subprocess
import sys

import httpx
import pytest

from core.host import checks
from tests.harness.hosts import ThisMachine
from tests.harness.servers import serving

HERE = ThisMachine()


def test_env_prints_every_variable_that_a_client_needs(container):
    script = f'eval "$({container.command("env")})" && env'
    exported = dict(line.split("=", 1) for line in HERE.sh(script).splitlines() if "E2B_" in line)
    assert exported == container.env
    assert exported.keys() == {
        *("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL", "E2B_DOMAIN", "E2B_API_KEY")
    }


@pytest.mark.slow
def test_keys_work_from_creation_until_revoked():
    with serving(HERE, "container") as server:

        def status(key):
            return httpx.get(f"{server.url}/v2/sandboxes", headers={"X-API-Key": key}).status_code

        key = server.space("keys", "create", "--team", "zoo")
        first, second = json.loads(server.space("keys", "list", "--json"))
        assert (first["team"], second["team"]) == ("default", "zoo")
        assert second["id"] in server.space("keys", "list")
        assert key not in server.space("keys", "list", "--json")
        assert status(key) == 200

        server.space("keys", "revoke", first["id"])
        assert (status(server.env["E2B_API_KEY"]), status(key)) == (401, 200)
        assert "export E2B_API_KEY" not in server.space("env")
        assert "space keys create" in server.space("env")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("env --data-dir {empty}", "Start `space serve`"),
        ("keys revoke key_nope --data-dir {used}", "space keys list"),
        ("keys create --team 'No Good' --data-dir {used}", "lower-case"),
        ("serve --memory lots", "such as 512MiB"),
        ("serve --config {empty}/none.toml", "Cannot read the settings"),
        ("serve --listen 127.0.0.1:{port} --data-dir {empty}", "Change --listen"),
        ("serve --listen 127.0.0.1:0 --data-dir {used}", "A server is running"),
        ("serve --listen 0.0.0.0:0 --data-dir {used}", "--runtime container"),
        ("destroy --yes --data-dir {used}", "Stop it first"),
        ("destroy --data-dir {used}", "Aborted"),
    ],
)
def test_mistakes_get_advice_and_no_traceback(container, tmp_path, arguments, advice):
    arguments = arguments.format(empty=tmp_path, used=container.data_dir, port=container.port)
    status, output = HERE.run(f"{HERE.space} {arguments}")
    assert status == 1
    assert advice in output
    assert "Traceback" not in output


@pytest.mark.slow
@pytest.mark.parametrize("command", ["serve", "setup", "doctor", "destroy", "env"])
def test_without_root_it_says_to_use_sudo(container, command):
    # The checkout may be unreadable to others, so a first command loads the modules as root.
    program = (
        "import os, space.cli.commands as commands, space.cli as cli;"
        "commands.app_with(commands.COMMANDS)(['keys', 'list'], standalone_mode=False);"
        "os.setuid(65534); cli.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, command],
        env=os.environ | {"SPACE_DATA_DIR": container.data_dir},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "sudo" in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_doctor_refuses_a_disk_on_which_the_jailers_devices_would_not_work(tmp_path):
    doctor = f"{HERE.space} doctor --data-dir {tmp_path}/data --runtime firecracker"
    script = f"mount -t tmpfs -o nodev disk {tmp_path} && {doctor}"
    status, output = HERE.run(f"unshare --mount sh -c '{script}'")
    assert status == 1
    assert f"FAIL  programs and devices allowed in {tmp_path}/data" in output
    assert "without nodev" in output


def test_doctor_passes_what_works_and_gives_a_remedy_for_the_rest(tmp_path):
    doctor = f"{HERE.space} doctor --data-dir {tmp_path}/data --runtime"
    assert "FAIL" not in (output := HERE.sh(f"{doctor} container"))
    assert "ok    names under localhost" in output
    (tmp_path / "nsswitch.conf").write_text("hosts: files\n")
    without = f"mount --bind {tmp_path}/nsswitch.conf /etc/nsswitch.conf && {doctor} container"
    assert "until libnss-myhostname is installed" in HERE.sh(f"unshare --mount sh -c '{without}'")
    status, output = HERE.run(f"{doctor} firecracker")
    assert (status == 0) == (checks.why_no_kvm() is None)
    assert status == 0 or "FAIL  hardware virtualisation: " in output

    hide_cgroups = "mount -t tmpfs none /sys/fs/cgroup"
    status, output = HERE.run(f"unshare --mount sh -c '{hide_cgroups} && {doctor} container'")
    assert status == 1
    assert "with cpu, memory, pids, cpuacct, freezer enabled" in output
