"""The unit that `space unit` prints, under a real systemd.

That systemd is PID 1 of namespaces of its own, and knows no units but the journal's and ours.
"""

import contextlib
import re
import shlex
import uuid

import pytest
from e2b import Sandbox

from core.model import settings
from tests.harness import counter
from tests.harness.hosts import Host, ThisMachine
from tests.harness.servers import eventually

PORT = 7701
BOOT = """
set -e
mount -t tmpfs run /run
umount -l /sys/fs/cgroup
mount -t cgroup2 -o "$1" cgroup /sys/fs/cgroup
for private in /etc/systemd /var/log; do mount -t tmpfs none $private; done
mkdir /etc/systemd/system && cd /etc/systemd/system
for kind in service socket; do cp /usr/lib/systemd/system/systemd-journald.$kind .; done
for name in sysinit basic multi-user network-online; do echo '[Unit]' > $name.target; done
export container=test SYSTEMD_UNIT_PATH=$PWD SYSTEMD_GENERATOR_PATH=/none
exec /usr/lib/systemd/systemd --unit=systemd-journald.service --show-status=no
"""


class Booted(Host):
    def __init__(self, outer, pid):
        self.outer, self.pid = outer, pid

    def run(self, script):
        enter = f"nsenter --target {self.pid} --mount --pid"
        return self.outer.run(f"{enter} sh -c {shlex.quote(script)}")


@contextlib.contextmanager
def booted(host):
    cgroup = f"/sys/fs/cgroup/systemd-test-{uuid.uuid4().hex[:8]}"
    host.sh(f"mkdir {cgroup}")
    host.sh("echo +cpu +cpuset +memory +pids > /sys/fs/cgroup/cgroup.subtree_control")
    options = host.sh("findmnt -no FS-OPTIONS /sys/fs/cgroup")
    boot = shlex.join(["unshare", "--cgroup", "--uts", "sh", "-c", BOOT, "sh", options])
    join = shlex.quote(f"echo 0 > {cgroup}/cgroup.procs && exec {boot}")
    log = host.sh("mktemp")
    host.sh(f"setsid unshare --pid --fork --mount-proc sh -c {join} > {log} 2>&1 &")
    try:
        eventually(lambda: host.run(f"grep -q . {cgroup}/init.scope/cgroup.procs")[0] == 0)
        machine = Booted(host, host.sh(f"head -1 {cgroup}/init.scope/cgroup.procs"))
        eventually(lambda: machine.run("systemctl is-active systemd-journald")[0] == 0, 60)
        yield machine
    finally:
        print(host.sh(f"cat {log}; rm {log}; echo 1 > {cgroup}/cgroup.kill"))
        eventually(lambda: host.run(f"find {cgroup} -depth -type d -exec rmdir {{}} +")[0] == 0)


@pytest.fixture
def service(firecracker_host):
    """A machine on which the unit is installed and started, as docs/operations.md says."""
    host = firecracker_host
    home = host.sh(f"mktemp -d '{host.scratch}/space test 100%-XXXXXX'")
    flags = dict(zip(host.serve_flags[::2], host.serve_flags[1::2], strict=True))
    flags |= {"--listen": f"{host.address}:{PORT}", "--runtime": "container"}
    flags |= {"--data-dir": f"{home}/data", "--disk": "256MiB"}
    toml = "\n".join(f'{flag[2:]} = "{value}"' for flag, value in flags.items())
    config = shlex.quote(f"{home}/$pace.toml")
    try:
        with booted(host) as machine:
            machine.space = f"SPACE_CONFIG={config} {host.space}"
            machine.sh(f"echo {shlex.quote(toml)} > {config}")
            machine.sh(f"{host.space} unit --config {config} > /etc/systemd/system/space.service")
            try:
                machine.sh("systemctl enable --now space")
                yield machine
            finally:
                print(machine.run("journalctl --no-pager --unit space")[1])
                machine.run(f"systemctl stop space; {machine.space} destroy --yes")
    finally:
        host.sh(f"rm -r {shlex.quote(home)}")


@pytest.mark.slow
def test_sandboxes_outlive_a_restart_a_crash_and_a_stop(service):
    def show(name):
        return service.sh(f"systemctl show --value --property {name} space")

    env = dict(re.findall(r"^export (\w+)=(.*)$", service.sh(f"{service.space} env"), re.MULTILINE))
    url, key = env["E2B_API_URL"], env["E2B_API_KEY"]
    options = {"api_url": url, "sandbox_url": url, "domain": env["E2B_DOMAIN"], "api_key": key}
    running, frozen = (Sandbox.create(timeout=900, request_timeout=240, **options) for _ in "12")
    for sandbox in (running, frozen):
        counter.start(sandbox)
        assert counter.add(sandbox, 1) == 1
    frozen.pause()

    servers = [show("MainPID")]
    service.sh("systemctl daemon-reload && systemctl restart space")
    servers.append(show("MainPID"))
    assert counter.add(running, 1) == 2

    service.sh(f"kill -9 {servers[-1]}")
    eventually(lambda: show("NRestarts") == "1" and show("SubState") == "running", seconds=240)
    servers.append(show("MainPID"))
    assert counter.add(running, 1) == 3

    service.sh("systemctl stop space")
    assert show("Result") == "success"
    assert service.run("pgrep -f 'core.attachments.egress.gatewa[y]'")[0] == 1
    service.sh("systemctl start space")
    assert counter.add(running, 1) == 4
    assert counter.add(frozen.connect(), 1) == 2
    assert len({*servers, show("MainPID")}) == 4

    journal = service.sh("journalctl --no-pager")
    assert journal.count("SPACE is ready") == 4
    assert key not in journal
    assert "Traceback" not in journal
    assert not re.search(r"space\.service:\d+:", journal)  # A complaint about a line of the unit.


def test_a_unit_is_printed_only_for_settings_that_work(tmp_path):
    here = ThisMachine()
    unit = here.sh(f"{here.space} unit")
    assert f'ExecStart="{here.space}" serve\n' in unit
    assert f'RequiresMountsFor="{settings.Settings().data_dir}"' in unit
    (tmp_path / "space.toml").write_text('memory = "lots"')
    status, output = here.run(f"{here.space} unit --config {tmp_path}/space.toml")
    assert status == 1
    assert "such as 512MiB" in output
    assert "[Service]" not in output
