"""Comparing what a server says that it has with what its host holds."""

import contextlib
import re
from pathlib import Path

from core.host import uids
from core.storage.data_dir import DataDir
from tests.harness.servers import eventually

NO_POOLS = ("--max-pool-size", "0")  # What a pool holds is on the host and in no list.


def states(server):
    return {each["sandboxID"]: each["state"] for each in server.api.get("/v2/sandboxes").json()}


def discrepancies(server):
    data, tree = server.data_dir, DataDir(Path(server.data_dir)).cgroup.name
    script = f"""
        cd {data}/store; ls -d sandboxes/* suspended/* builds/* forks/*
        for path in /sys/fs/cgroup/{tree}/*/ /sys/fs/cgroup/*/{tree}/*/; do
            test -d "$path" && path=${{path%/}} && echo "cgroups/${{path##*/}}"
        done
        find {uids.RUN_DIRECTORY} -lname '{data}/store/*' -printf '%l\\n' | sed 's,.*/,uids/,'
        find sandboxes -name '*.draft' -printf 'drafts/%p\\n'"""
    lines = server.host.run(f"({script}) 2> /dev/null")[1].split()
    kinds = ("sandboxes", "suspended", "builds", "forks", "cgroups", "uids", "drafts")
    held = {k: {x.removeprefix(f"{k}/") for x in lines if x.startswith(f"{k}/")} for k in kinds}
    listed, live = states(server), held["sandboxes"]
    checkpoints = held["suspended"]
    held["suspended"] = {re.sub(r"\.\d+$", "", name) for name in checkpoints}
    found = {
        "generations to spare": len(checkpoints) - len(held["suspended"]),
        "on the host or listed, not both": (live | held["suspended"]) ^ listed.keys(),
        "running and suspended at once": live & held["suspended"],
        "running without a machine": {s for s in listed if listed[s] == "running"} - live,
        "cgroups": held["cgroups"] ^ live,
        "user ids": held["uids"] ^ live,
        "snapshots": len(held["builds"]) - len(server.api.get("/snapshots").json()),
        "left over": held["forks"] | held["drafts"],
    }
    return {kind: what for kind, what in found.items() if what}


def check(server, seconds=10):
    """Waits for any change that the server is making of its own accord."""
    with contextlib.suppress(AssertionError):
        eventually(lambda: not discrepancies(server), seconds)
        return
    assert not discrepancies(server)
