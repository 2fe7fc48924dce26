"""What only a microVM gives."""

import re
import time

import pytest


@pytest.fixture(scope="module")
def clones(firecracker):
    with firecracker.create() as first, firecracker.create() as second:
        yield first, second


def test_the_guest_has_a_kernel_of_its_own(firecracker, clones):
    # In the lab both kernels are the same Debian build, so the version would prove nothing.
    script = "cat /proc/cmdline /proc/sys/kernel/random/boot_id; ls /sys/bus/virtio/devices -m"
    command_line, boot_id, devices = clones[0].commands.run(script).stdout.splitlines()
    assert "reboot=k" in command_line
    assert "virtio0" in devices
    assert boot_id != firecracker.host.sh("cat /proc/sys/kernel/random/boot_id")

    clones[0].commands.run("sudo sysctl vm.swappiness=17 && sudo ip tuntap add t0 mode tun")
    assert firecracker.host.sh("cat /proc/sys/vm/swappiness") != "17"
    assert clones[1].commands.run("cat /proc/sys/vm/swappiness").stdout != "17\n"


def test_each_vmm_is_jailed_under_an_unprivileged_user_of_its_own(firecracker, clones):
    users = set()
    for clone in clones:
        (pid,) = firecracker.pids(clone, part="")
        status = dict(re.findall(r"(\w+):\t(.*)", firecracker.host.sh(f"cat /proc/{pid}/status")))
        (uid,) = set(status["Uid"].split() + status["Gid"].split())
        users.add(int(uid))
        assert status["Name"] == "firecracker"
        assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
        assert status["Seccomp"] == "2"
        assert status["NSpid"].split()[-1] == "1"
        jail = firecracker.host.sh(f"ls /proc/{pid}/root").split()
        assert "disk.ext4" in jail
        assert "etc" not in jail
    assert len(users) == 2
    assert min(users) > 65535


def test_clones_share_one_read_only_snapshot_and_no_disk(firecracker, clones):
    def stat(clone, name):
        (pid,) = firecracker.pids(clone, part="")
        return firecracker.host.sh(f"stat -c '%i %U %a' /proc/{pid}/root/{name}")

    assert stat(clones[0], "memory") == stat(clones[1], "memory")
    assert stat(clones[0], "memory").endswith(" root 444")
    clones[0].commands.run("echo mine > note && sync")
    assert not clones[1].files.exists("note")
    boots = re.findall("Booting base once, (.*)", firecracker.log())
    assert len(boots) == len(set(boots)) > 0


def test_clones_differ_in_random_bytes(firecracker, create):
    script = "head -c 16 /dev/urandom | base64; cat /proc/sys/kernel/random/boot_id"
    outputs = [create(firecracker).commands.run(script).stdout.split() for _ in range(3)]
    assert len({value for output in outputs for value in output}) == 6


def test_a_clone_agrees_with_the_hosts_clock(firecracker, create):
    def host_clock():
        return float(firecracker.host.sh("date +%s.%N"))

    taken = firecracker.host.sh(f"stat -c %Y {firecracker.data_dir}/store/origins/*/*.json")
    time.sleep(max(0, max(map(int, taken.split())) + 20 - host_clock()))  # Let it go stale.
    clone = create(firecracker)
    for _ in range(2):  # The first command is slow in the lab, so the second is the tighter test.
        before = host_clock()
        guest = float(clone.commands.run("echo $EPOCHREALTIME").stdout)
        assert before - 1 < guest < host_clock() + 1
