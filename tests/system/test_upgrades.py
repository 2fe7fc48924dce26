"""A later release takes over from this one, with another agent and another Firecracker."""

import contextlib
import copy
import shlex

import pytest

from tests.harness import counter
from tests.harness.hosts import ThisMachine
from tests.harness.servers import eventually, serving
from tests.lab import vm


@contextlib.contextmanager
def later_release(host):
    """A host whose `space` differs by a line in the agent, which changes the tools disk's hash."""
    home, later = host.sh(f"mktemp -d {host.scratch}/space-test-XXXXXX"), copy.copy(host)
    source = host.sh(f"cd /; {host.python} -c 'import core; print(core.__path__[0])'")
    program = f"import sys; sys.path.insert(0, {home!r}); import space.cli as c; c.main()"
    script = f'#!/bin/sh\nexec {host.python} -c {shlex.quote(program)} "$@"'
    later.space = f"{home}/program"
    host.sh(f"""
        chmod 755 {home} && cp -r {source} {source}/../e2b_compat {source}/../space {home} &&
        echo '# A later release.' >> {home}/core/guest/agent/wire.py &&
        printf %s {shlex.quote(script)} > {later.space} && chmod +x {later.space}""")
    try:
        yield later, home
    finally:
        host.sh(f"rm -r {home}")


def is_later(sandbox):
    script = "tail -1 /run/space/lib/python3*/space_agent/wire.py"
    return "A later release" in sandbox.commands.run(script, timeout=240).stdout


def blobs(server):
    return set(server.host.sh(f"ls {server.data_dir}/store/blobs").split())


@pytest.mark.slow
def test_containers_keep_their_agent_and_unused_images_go():
    with later_release(ThisMachine()) as (later, _), serving(ThisMachine(), "container") as server:
        running, frozen, suspended = (server.create() for _ in range(3))
        counter.start(frozen)
        frozen.pause()
        suspended.files.write("file", "kept")
        suspended.pause(mode="filesystem")
        server.stop()
        before, origins = blobs(server), f"{server.data_dir}/store/origins"
        server.host.sh(f"mkdir {origins}/unused && touch -d '2 days ago' {origins}/unused")
        server.host = later
        server.start()

        eventually(lambda: len(before - blobs(server)) == 1)
        (old_tools,) = before - blobs(server)
        mounts = server.host.sh("cat /proc/self/mountinfo")
        assert f"{server.data_dir}/store/mounts/{old_tools}" not in mounts
        assert "unused" not in server.host.sh(f"ls {origins}")
        assert not is_later(running)
        assert counter.add(frozen.connect(), 1) == 1
        assert suspended.connect().files.read("file") == "kept"
        assert is_later(suspended)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_memory_image_keeps_its_firecracker_and_its_agent(firecracker_host):
    host, flags = firecracker_host, ("--disk", "64", "--memory", "256", "--pause-grace", "0")
    # Only the lab may run v1.12.1. Elsewhere the later programs differ by a byte at the end.
    if in_the_lab := isinstance(host, vm.Lab):
        flags += ("--firecracker-dir", vm.OLDER_FIRECRACKER)

    def vmm_of(sandbox):
        return host.sh(f"sha256sum < /proc/{server.pids(sandbox, '')[0]}/exe")

    with later_release(host) as (later, home), serving(host, "firecracker", *flags) as server:
        sandbox, store = server.create(), f"{server.data_dir}/store"
        counter.start(sandbox)
        old_vmm, snapshot = vmm_of(sandbox), sandbox.create_snapshot()
        server.stop()
        before = blobs(server)
        todays = vm.FIRECRACKER if in_the_lab else f"{store}/sandboxes/{sandbox.sandbox_id}"
        host.sh(f"""
            cd {todays} && cp firecracker jailer {home} && cd {home} &&
            echo | tee -a firecracker jailer && touch -d '2 days ago' {store}/origins/*""")
        server.host, server.flags = later, [*server.flags, "--firecracker-dir", home]
        server.start()

        with server.create() as new:
            assert is_later(new)
            assert vmm_of(new) != old_vmm
        sandbox.pause()
        with sandbox.connect(), server.create(template=snapshot.snapshot_id) as clone:
            for old in (sandbox, clone):
                assert counter.add(old, 1) == 1
                assert not is_later(old)
                assert vmm_of(old) == old_vmm

        assert before <= blobs(server)
        server.api.delete(f"/templates/{snapshot.snapshot_id}")
        server.stop()
        server.start()
        eventually(lambda: len(before - blobs(server)) == 3)  # Both programs and the agent.
