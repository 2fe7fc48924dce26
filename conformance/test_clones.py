"""Snapshots and forks: their files, names and settings."""

import pytest
from e2b import AsyncSandbox, Sandbox, SandboxException, SandboxNotFoundException

from conformance import wire
from conformance.belongings import all_of
from conformance.memory import boot_id, count, start_counter
from conformance.waiting import LIFETIME, PATIENCE
from conformance.wire import assert_error

SLOW = {"request_timeout": PATIENCE}
CLOSED = {"allow_out": ["api.example.com"], "deny_out": ["0.0.0.0/0"]}


def ids(snapshots):
    return [snapshot.snapshot_id for snapshot in snapshots]


def listed(**filters):
    return ids(Sandbox.list_snapshots(**filters).next_items())


async def test_a_snapshot_from_create_to_delete(sdk, mine, fresh, create):
    fresh.commands.run("echo before > note")
    deadline = fresh.get_info().end_at
    snapshot = mine.adopt((await sdk.create_snapshot(fresh.sandbox_id, **SLOW)).snapshot_id)
    assert fresh.get_info().end_at == deadline
    fresh.commands.run("echo source >> note")
    with create(snapshot) as clone:
        assert clone.sandbox_id != fresh.sandbox_id
        assert clone.commands.run("echo clone >> note; cat note").stdout == "before\nclone\n"
    assert fresh.files.read("note") == "before\nsource\n"
    assert listed(sandbox_id=fresh.sandbox_id) == [snapshot]

    assert await sdk.delete_snapshot(snapshot) is True
    assert await sdk.delete_snapshot(snapshot) is False
    assert listed(sandbox_id=fresh.sandbox_id) == []
    with pytest.raises(SandboxException, match="404"):
        create(snapshot)


def test_a_name_leads_to_its_latest_snapshot_and_each_tag_to_its_own(
    fresh, create, snapshot_of, name
):
    def note_in(reference):
        with create(reference) as clone:
            return clone.files.read("note")

    fresh.files.write("note", "first")
    first, tagged = snapshot_of(fresh, name), snapshot_of(fresh, f"{name}:v1")
    assert first.endswith(f"{name}:default")
    assert tagged.endswith(f"{name}:v1")
    fresh.files.write("note", "second")
    assert snapshot_of(fresh, name) == first
    assert (note_in(name), note_in(f"{name}:v1")) == ("second", "first")

    found = Sandbox.list_snapshots(name=name).next_items()
    assert ids(found) == [first]
    assert all(any(name in each for each in snapshot.names) for snapshot in found)
    assert listed(name=f"{name}:v1") == [tagged]


@pytest.mark.extension
def test_deleting_one_tags_snapshot_spares_the_others(fresh, create, snapshot_of, name):
    fresh.files.write("note", "first")
    doomed, spared = snapshot_of(fresh, name), snapshot_of(fresh, f"{name}:v1")
    assert Sandbox.delete_snapshot(doomed) is True
    assert listed(name=name) == [spared]
    assert create(spared).files.read("note") == "first"


async def test_listing_snapshots_by_filter_and_by_page(create, snapshot_of, name):
    one, other = create(), create()
    oldest, middle, newest = snapshot_of(one), snapshot_of(one, name), snapshot_of(one)
    elsewhere = snapshot_of(other)
    assert ids(one.list_snapshots().next_items()) == [newest, middle, oldest]
    assert listed(sandbox_id=other.sandbox_id) == [elsewhere]
    assert listed(name=name) == [middle]
    assert listed(name=name, sandbox_id=other.sandbox_id) == []
    assert listed(name=f"missing-{name}") == []
    assert elsewhere in ids(all_of(Sandbox.list_snapshots()))
    first = one.list_snapshots(limit=1)
    first.next_items()
    assert listed(sandbox_id=one.sandbox_id, next_token=first.next_token) == [middle, oldest]

    pages = AsyncSandbox.list_snapshots(sandbox_id=one.sandbox_id, limit=2)
    assert ids(await pages.next_items()) == [newest, middle]
    Sandbox.delete_snapshot(middle)
    assert pages.has_next
    assert pages.next_token
    assert ids(await pages.next_items()) == [oldest]
    assert not pages.has_next


@pytest.mark.extension
def test_a_snapshot_passes_on_what_the_create_does_not_name(create, snapshot_of):
    network = {**CLOSED, "allow_public_traffic": False}
    source = create(envs={"A": "source", "B": "source"}, network=network)
    snapshot = snapshot_of(source)

    heir = create(snapshot)
    assert heir.commands.run("echo $A $B").stdout == "source source\n"
    assert network.items() <= heir.get_info().network.items()
    assert heir.traffic_access_token not in (None, source.traffic_access_token)
    assert heir.commands.run("echo $E2B_SANDBOX_ID").stdout.strip() == heir.sandbox_id

    own = create(snapshot, envs={"B": "own"}, network={"deny_out": ["192.0.2.0/24"]})
    assert own.commands.run("echo $A $B").stdout == "source own\n"
    policy = own.get_info().network
    assert (policy["deny_out"], policy.get("allow_out") or []) == (["192.0.2.0/24"], [])
    assert policy["allow_public_traffic"] is False


@pytest.mark.extension
def test_the_files_suffix_boots_from_a_snapshots_disk(fresh, create, snapshot_of):
    start_counter(fresh)
    fresh.commands.run("echo unsynced > note")
    memory_mb = fresh.get_info().memory_mb + 128
    clone = create(snapshot_of(fresh) + "@files", memory_mb=memory_mb)
    assert (clone.files.read("note"), count(clone)) == ("unsynced\n", None)
    assert boot_id(clone) != boot_id(fresh)
    assert clone.get_info().memory_mb == memory_mb


def test_a_filesystem_only_snapshot_has_no_processes(fresh, create, snapshot_of):
    start_counter(fresh)
    fresh.commands.run("echo unsynced > note")
    clone = create(snapshot_of(fresh, mode="filesystem"))
    assert (clone.files.read("note"), count(clone)) == ("unsynced\n", None)
    assert count(fresh) == 1


@pytest.mark.extension
def test_deleting_a_parent_never_breaks_a_child(fresh, create, snapshot_of):
    checksum = fresh.commands.run("head -c 4M /dev/urandom | tee data | sha256sum").stdout
    parent = snapshot_of(fresh)
    fresh.kill()
    child = create(parent)
    child.files.write("note", "child")
    second_generation = snapshot_of(child)
    child.pause(**SLOW)
    assert Sandbox.delete_snapshot(parent) is True

    child.connect(**SLOW)
    assert child.commands.run("sha256sum < data").stdout == checksum
    child.kill()
    grandchild = create(second_generation)
    assert Sandbox.delete_snapshot(second_generation) is True
    assert grandchild.commands.run("sha256sum < data; cat note").stdout == checksum + "child"


async def test_each_fork_has_its_own_id_and_files(sdk, fresh):
    fresh.commands.run("echo source > note")
    before = fresh.get_info()
    forked = await sdk.fork(fresh.sandbox_id, timeout=400, count=2, **SLOW)
    family = [fresh, *(Sandbox.connect(fork.sandbox_id, timeout=1) for fork in forked)]
    assert len({member.sandbox_id for member in family}) == 3
    for member in family:
        member.commands.run("echo $E2B_SANDBOX_ID >> note")
    for member in family:
        assert member.files.read("note").split() == ["source", member.sandbox_id]

    assert fresh.get_info() == before
    fresh.kill()
    for fork in family[1:]:
        info = fork.get_info()
        assert (info.end_at - info.started_at).total_seconds() == pytest.approx(400, abs=1)
        assert fork.commands.run("head -1 note").stdout == "source\n"


def test_a_fork_has_its_sources_settings_and_its_own_tokens(api, create):
    source = create(
        envs={"A": "source"},
        network={"allow_public_traffic": False},
        lifecycle={"on_timeout": "pause"},
    )
    source.update_network(CLOSED)
    [fork] = source.fork(LIFETIME, **SLOW)
    assert fork.commands.run("echo $A").stdout == "source\n"
    ours, theirs = wire.detail(api, fork), wire.detail(api, source)
    for key in ("network", "lifecycle", "metadata", "cpuCount", "memoryMB"):
        assert ours[key] == theirs[key], key
    assert CLOSED.items() <= fork.get_info().network.items()

    with wire.envd_client(fork) as envd, wire.port_client(fork, 8000) as web:
        envd.headers["X-Access-Token"] = theirs["envdAccessToken"]
        assert_error(envd.get("/files", params={"path": "/etc/passwd"}), 401)
        web.headers["E2B-Traffic-Access-Token"] = source.traffic_access_token
        assert_error(web.get("/"), 403)

    fork.update_network({})
    assert wire.detail(api, source)["network"] == theirs["network"]


def test_by_default_there_is_one_fork_for_fifteen_seconds(fresh):
    [fork] = fresh.fork(**SLOW)
    info = fork.get_info()
    assert (info.end_at - info.started_at).total_seconds() == pytest.approx(15, abs=1)


def test_a_killed_sandbox_cannot_be_cloned(fresh):
    fresh.kill()
    for clone in (fresh.fork, fresh.create_snapshot):
        with pytest.raises(SandboxNotFoundException):
            clone()
