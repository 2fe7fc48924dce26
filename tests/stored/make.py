"""Makes the stored files of the latest release, with that release's code. See README.md."""

import base64
import contextlib
import json
import shlex
import tempfile
from pathlib import Path

import obstore

from core.guest.agent import wire
from core.storage.data_dir import DataDir
from tests.harness import agent_calls, belongings, counter, postgres_programs, stores
from tests.harness.btrfs import on_btrfs
from tests.harness.cluster import Cluster
from tests.harness.hosts import ThisMachine
from tests.harness.ledger import NO_POOLS
from tests.harness.native import Box, ok
from tests.harness.releases import RELEASES, released
from tests.harness.servers import eventually, serving
from tests.harness.stored import STORED, todays_base_image, use_the_stored_key

RELEASE = RELEASES[-1]
HOME = STORED / RELEASE
FLAGS = ("--disk", "64", "--memory", "256", "--max-template-size", "64", *NO_POOLS)
HERE = ThisMachine()
TAR = "tar --create --xz --sparse --numeric-owner --sort=name"


def place(name):
    (HOME / name).parent.mkdir(parents=True, exist_ok=True)
    return HOME / name


def furnish(server, internet, folder):
    inventory = belongings.furnish(server, internet)
    text = json.dumps(inventory, indent=2, ensure_ascii=False)
    place(f"{folder}/inventory.json").write_text(text + "\n")
    # So the deadline has passed for every test that opens it, today as in ten years.
    running = inventory["sandboxes"]["running"]["sandboxID"]
    ok(server.api.post(f"/sandboxes/{running}/timeout", json={"timeout": 20}))


def hollow(host, files):
    """Each keeps its size, mode, time and links, and holds only zeros."""
    host.sh(f"""
        for file in {files}; do
            size=$(stat -c %s $file) && time=$(stat -c %y $file) &&
            truncate -s 0 $file && truncate -s $size $file && touch -d "$time" $file || exit
        done""")


def make_data_directory_and_backup(internet, released_bases):
    with (
        on_btrfs(HERE) as host,
        released(host, RELEASE) as old,
        serving(old, "container", *FLAGS) as server,
    ):
        furnish(server, internet, "one-machine")
        server.stop()
        data = DataDir(Path(server.data_dir))
        data.cgroup.destroy()  # With the next line, this is what a restart of the host does.
        host.sh(f"umount {data.store}/mounts/* && rmdir {data.store}/mounts/*")
        host.sh(f"find {data.store}/blobs -type f -links 1 -printf '%h\\n' | xargs rm -r")
        hollow(host, f"{data.store}/blobs/*/root.ext4")
        host.sh(f"{TAR} -f {place('one-machine/data-directory.tar.xz')} -C {data.path} .")
        (backup := place("one-machine/backup.tar.zst")).unlink(missing_ok=True)
        server.space("backup", str(backup))


def make_cluster(outside, internet, released_bases):
    with contextlib.ExitStack() as stack:
        old = stack.enter_context(released(HERE, RELEASE))
        postgres = stack.enter_context(stores.postgres(outside))
        s3 = stack.enter_context(stores.s3(outside))
        cluster = Cluster(stack, postgres, s3, "container", FLAGS)
        use_the_stored_key(cluster)
        cluster.space = lambda *words: old.sh(f"{cluster.variables} {old.space} {' '.join(words)}")
        node, replica = cluster.add("node", host=old), cluster.add("api", host=old)
        node.start()
        replica.start()
        cluster.use(cluster.space("env"))
        eventually(lambda: cluster.capacity().get("nodes"))
        furnish(cluster, internet, "cluster")
        node.stop()  # It drains, so the bucket gets every sandbox.
        replica.stop()

        pg_dump = postgres_programs.obtain(outside) / "pg_dump"
        dump = HERE.sh(f"{pg_dump} --no-owner --inserts {postgres.url}")
        # Lines that begin with a backslash are for psql.
        lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
        place("cluster/records.sql").write_text("\n".join(lines) + "\n")
        with tempfile.TemporaryDirectory() as objects:
            base_image = f"blobs/{todays_base_image().digest}/"
            for key in s3.sizes():
                if not key.startswith(base_image):
                    (file := Path(objects, key)).parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(obstore.get(s3.store, key).bytes())
            HERE.sh(f"{TAR} -f {place('cluster/bucket.tar.xz')} -C {objects} .")


def make_microvm_checkpoint(firecracker_host, released_bases):
    with (
        released(firecracker_host, RELEASE) as old,
        serving(old, "firecracker", *FLAGS) as server,
    ):
        counter.start(sandbox := server.create())
        ok(Box(server.api, sandbox.sandbox_id)("POST /suspend"))
        server.stop()
        saved = f"{server.data_dir}/store/suspended/{sandbox.sandbox_id}"
        hollow(old, f"$(find {saved} -type f ! -name manifest.json ! -name state)")
        archive = old.sh(f"tar --create --sparse --numeric-owner -C {saved} . | zstd | base64")
        place("microvm-checkpoint.tar.zst").write_bytes(base64.b64decode(archive))


def make_agent_calls(firecracker_host):
    """Of today's agent, because the host speaks a new protocol before any release has it."""
    with serving(HERE, "container", *FLAGS) as server:
        (keeper,) = server.pids(server.create(), "keeper/")
        calls = record(HERE, f"/proc/{keeper}/fd/0", agent_calls.IN_A_CONTAINER)
    with serving(firecracker_host, "firecracker", *FLAGS) as server:
        (vmm,) = server.pids(server.create(), "")
        calls |= record(firecracker_host, f"/proc/{vmm}/ns/net", agent_calls.IN_A_MICROVM)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(call)}" for name, call in calls.items())
    (STORED / f"agent/protocol-{wire.VERSION}.json").write_text(f"{{\n{lines}\n}}\n")


def record(host, namespace, names):
    home = host.sh("mktemp -d")
    try:
        for file in (Path(agent_calls.__file__), STORED / "record_agent.py"):
            host.sh(f"printf %s {shlex.quote(file.read_text())} > {home}/{file.name}")
        arguments = shlex.join([f"{home}/record_agent.py", namespace, *names])
        return json.loads(host.sh(f"{host.python} {arguments}"))
    finally:
        host.sh(f"rm -r {home}")
