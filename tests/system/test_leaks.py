"""A sandbox that is gone leaves nothing on the host."""

import concurrent.futures
import contextlib
import itertools
import re
from pathlib import Path

import pytest

from core.host import uids
from core.storage.data_dir import DataDir
from tests.harness.hosts import ThisMachine
from tests.harness.internet import BANNER, ECHO, A
from tests.harness.ledger import NO_POOLS
from tests.harness.servers import eventually, serving

CLIENT_SOCKETS = r"ss -Htane | sed -n 's/.* ino:\([0-9]*\).*/socket:[\1]/p'"
NUMBERED = "ip netns list-id | grep -E '^nsid [0-9]{6}'"  # Others number theirs from 0.
numbers = itertools.count(100_000, 10)


def numbered(server):
    return server.host.run(NUMBERED)[1]


def inventory(server):
    """All that a sandbox could leave behind, by kind."""
    data, pid = server.data_dir, server.pid
    gateway = server.host.run(f"cat /proc/{pid}/task/*/children 2> /dev/null")[1].split()
    descriptors = " ".join(f"/proc/{each}/fd/*" for each in [pid, *gateway])
    tree = DataDir(Path(data)).cgroup.name
    scripts = {
        "files": f"find {data} -path '*/mounts/*' -prune -o -print",
        "mounts": f"cat /proc/{pid}/mountinfo",
        "loop devices": "losetup --noheadings --output BACK-MAJ:MIN,BACK-INO | tr -s ' '"
        f' | grep -E "^ ?$(stat -c %Hd:%Ld {data}/store/. || echo no store) "',
        "cgroups": f"find /sys/fs/cgroup/{tree} /sys/fs/cgroup/*/{tree} -mindepth 1 -type d",
        "children": f"cat /proc/{pid}/task/*/children",
        "user ids": f"find {uids.RUN_DIRECTORY} -lname '{data}/*'",
        "network namespaces": NUMBERED,
        # Less clients' connections, which come and go. ss does not see those to a guest.
        "descriptors": f'readlink {descriptors} | grep -vF "$({CLIENT_SOCKETS}; echo none)"',
    }
    found = {kind: server.host.run(f"({s}) 2> /dev/null")[1] for kind, s in scripts.items()}
    return {kind: sorted(lines.splitlines()) for kind, lines in found.items()}


def number_its_namespaces(server, pids):
    """`ip netns list-id` then shows them for exactly as long as the kernel keeps them."""
    handles = " ".join(f"/proc/{pid}/ns/net /proc/{pid}/fd/0" for pid in pids)
    server.host.sh(f"""
        mkdir -p /run/netns && name=space-test-$$ number={next(numbers)}
        for handle in {handles}; do
            case $(readlink $handle) in net:*) ;; *) continue ;; esac
            touch /run/netns/$name && mount --bind $handle /run/netns/$name
            ip netns set $name $((number += 1)) 2> /dev/null
            ip netns delete $name
        done""")


def cycle(server):
    with server.create() as sandbox:
        sandbox.commands.run("sleep 999", background=True, timeout=0)
        sandbox.files.write("file", "content")
        hold_open = f"exec 3<> /dev/tcp/{A}/{BANNER} 4<> /dev/udp/{A}/{ECHO}; echo >&4; head -1 <&3"
        sandbox.commands.run(f"{hold_open}; sleep 999 &> /dev/null &", timeout=240)
        pids = server.pids(sandbox)
        number_its_namespaces(server, pids)
        assert numbered(server)
        return pids


def check_cycles(server, count, at_once):
    cycle(server)  # The first makes what all of them share.
    eventually(lambda: not numbered(server))
    before = inventory(server)
    with concurrent.futures.ThreadPoolExecutor(at_once) as pool:
        pids = [pid for some in pool.map(cycle, [server] * count) for pid in some]
    assert len(pids) >= count

    with contextlib.suppress(AssertionError):  # The kernel frees namespaces in the background.
        eventually(lambda: inventory(server) == before)
    assert inventory(server) == before
    assert server.api.get("/v2/sandboxes").json() == []

    def survivors():  # Judged by owner, since a pid may have been used again.
        owners = server.host.run(f"ps -o uid= -p {','.join(map(str, pids))}")[1]
        return [uid for uid in re.findall(r"\d+", owners) if int(uid) >= uids.RANGE]

    eventually(lambda: not survivors())  # The machine's init reaps them in its own time.


@pytest.mark.slow
def test_200_containers_20_at_a_time(unpooled):
    check_cycles(unpooled, 200, 20)


@pytest.mark.slow
def test_a_few_microvms(firecracker):
    check_cycles(firecracker, 4, 4)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_200_microvms_20_at_a_time(firecracker):
    check_cycles(firecracker, 200, 20)


@pytest.mark.slow
def test_a_create_that_fails_half_way_leaves_nothing():
    with serving(ThisMachine(), "container", *NO_POOLS, expect_traceback=True) as server:
        before = inventory(server)
        (disk,) = server.host.sh(f"ls {server.data_dir}/store/origins/*/disk.ext4").split()
        server.host.sh(f"dd if=/dev/zero of={disk} bs=1M count=1 conv=notrunc")
        failure = server.api.post("/v2/sandboxes", json={"templateID": "base"})
        assert failure.status_code == failure.json()["code"] == 500
        after = inventory(server)
        assert {**after, "files": []} == {**before, "files": []}
        assert not server.host.sh(f"ls {server.data_dir}/store/sandboxes")


@pytest.mark.slow
def test_destroy_removes_running_sandboxes_and_all_else():
    with serving(ThisMachine(), "container") as server:
        sandbox = server.create()
        pids = server.pids(sandbox)
        number_its_namespaces(server, pids)
        server.stop()
        server.space("destroy", "--yes")
        eventually(lambda: not any(inventory(server).values()))
        assert server.data_dir not in server.host.sh("cat /proc/self/mountinfo; losetup --list")
        eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids))
