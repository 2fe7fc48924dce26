"""Pausing and resuming, on request and on timeout, with memory and without."""

from datetime import timedelta

import pytest
from e2b import (
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxNotRunningException,
    SandboxQuery,
    SandboxState,
)

from conformance import wire
from conformance.memory import boot_id, count, start_counter
from conformance.waiting import LIFETIME, PATIENCE, is_paused, time_out
from conformance.wire import assert_error

HOUR, CENTURY = 3600, 100 * 365 * 86400
SLOW = {"request_timeout": PATIENCE}


@pytest.fixture(scope="module")
def paused(module_label):
    """A paused sandbox that no test resumes."""
    sandbox = Sandbox.create(timeout=LIFETIME, metadata=module_label, **SLOW)
    sandbox.pause(**SLOW)
    return sandbox


@pytest.mark.essential
def test_a_process_carries_on_after_a_pause(fresh):
    start_counter(fresh)
    assert count(fresh) == 1
    assert fresh.pause(**SLOW) is True
    assert not fresh.is_running()
    fresh.connect(**SLOW)
    assert count(fresh) == 2


async def test_pause_and_connect_by_id(sdk, fresh):
    booted = boot_id(fresh)
    reader = fresh.commands.run("cat", background=True, stdin=True, timeout=LIFETIME)
    reader.disconnect()
    assert await sdk.pause(fresh.sandbox_id, **SLOW) is True
    assert await sdk.pause(fresh.sandbox_id, **SLOW) is False

    resumed = await sdk.connect(fresh.sandbox_id, **SLOW)
    assert resumed.sandbox_id == fresh.sandbox_id
    assert boot_id(fresh) == booted
    reattached = await resumed.commands.connect(reader.pid, timeout=PATIENCE)
    await reattached.send_stdin("still reading")
    await reattached.close_stdin()
    assert (await reattached.wait()).stdout == "still reading"


async def test_the_older_name_of_pause(sdk, fresh):
    assert await sdk.beta_pause(fresh.sandbox_id, **SLOW) is True
    assert is_paused(fresh)


def test_statuses_tokens_and_times_through_a_pause(api, create):
    sandbox = create(network={"allow_public_traffic": False})
    pause = f"/sandboxes/{sandbox.sandbox_id}/pause"
    connect = f"/v2/sandboxes/{sandbox.sandbox_id}/connect"
    first = api.post(connect)
    assert first.status_code == 200
    assert "pauseMode" not in wire.detail(api, sandbox)
    before = sandbox.get_info()

    assert api.post(pause).status_code == 204
    assert_error(api.post(pause), 409)
    during = sandbox.get_info()
    assert wire.detail(api, sandbox)["pauseMode"] == "full"

    second = api.post(connect, json={"timeout": 400})
    assert second.status_code == 201
    for key in ("sandboxID", "envdAccessToken", "trafficAccessToken"):
        assert second.json()[key] == first.json()[key], key
    assert api.post(connect, json={}).status_code == 200
    after = sandbox.get_info()
    assert "pauseMode" not in wire.detail(api, sandbox)

    assert (during.state, after.state) == (SandboxState.PAUSED, SandboxState.RUNNING)
    assert before.started_at == during.started_at <= during.end_at <= after.started_at
    assert (after.end_at - after.started_at).total_seconds() == pytest.approx(400, abs=1)


def test_the_same_pause_or_resume_sent_several_times_at_once_succeeds_each_time(fresh):
    """A quick change can end before the last request arrives, so this tries several rounds."""
    route, seen = f"/sandboxes/{fresh.sandbox_id}", set()
    for _ in range(30):
        for step, success in (("pause", 204), ("resume", 201)):
            statuses = set(wire.at_once(3, f"{route}/{step}"))
            assert statuses - {409} == {success}
            assert is_paused(fresh) == (step == "pause")
            if statuses == {success}:
                seen.add(step)
        if len(seen) == 2:
            break
    assert seen == {"pause", "resume"}


def test_a_paused_sandbox_takes_no_traffic(paused):
    with wire.envd_client(paused) as envd, wire.port_client(paused, 8000) as web:
        for response in (envd.get("/health"), web.get("/")):
            assert_error(response, 502)
            assert "was not found" in response.json()["message"]
    with pytest.raises(SandboxNotRunningException):
        paused.commands.run("true")
    with pytest.raises(SandboxNotRunningException):
        paused.files.read("/etc/passwd")
    assert is_paused(paused)


def test_a_paused_sandbox_refuses_what_needs_it_running(api, paused):
    route = f"/sandboxes/{paused.sandbox_id}"
    assert_error(api.post(f"{route}/timeout", json={"timeout": 60}), 404)
    assert_error(api.post(f"{route}/refreshes", json={"duration": 60}), 404)
    assert_error(api.post(f"{route}/snapshots", json={}), 404)
    assert_error(api.put(f"{route}/network", json={}), 409)
    assert_error(api.post(f"{route}/fork", json={}), 409)
    assert is_paused(paused)


def test_listing_by_state(label, create):
    def find(*states):
        query = SandboxQuery(metadata=label, state=list(states) or None)
        return [(info.sandbox_id, info.state) for info in Sandbox.list(query).next_items()]

    older, newer = create(), create()
    older.pause(**SLOW)
    asleep, awake = (
        (older.sandbox_id, SandboxState.PAUSED),
        (newer.sandbox_id, SandboxState.RUNNING),
    )
    assert find(SandboxState.PAUSED) == [asleep]
    assert find(SandboxState.RUNNING) == [awake]
    assert find() == [awake, asleep]

    older.connect(**SLOW)
    assert find() == [(older.sandbox_id, SandboxState.RUNNING), awake]


@pytest.mark.parametrize("mode", ["full", "filesystem"])
def test_killing_a_paused_sandbox_leaves_nothing_to_resume(fresh, label, mode):
    fresh.pause(mode=mode, **SLOW)
    assert fresh.kill() is True
    assert fresh.kill() is False
    for call in (fresh.connect, fresh.pause, fresh.get_info):
        with pytest.raises(SandboxNotFoundException):
            call()
    assert Sandbox.list(SandboxQuery(metadata=label)).next_items() == []


def test_a_filesystem_only_pause_keeps_files_and_settings_and_nothing_else(api, create):
    sandbox = create(envs={"KEPT": "variable"})
    booted = boot_id(sandbox)
    start_counter(sandbox)
    sandbox.commands.run("echo unsynced > note")
    assert sandbox.pause(mode="filesystem", **SLOW) is True
    assert wire.detail(api, sandbox)["pauseMode"] == "filesystem"

    sandbox.connect(**SLOW)
    assert boot_id(sandbox) != booted
    assert count(sandbox) is None
    assert sandbox.commands.list() == []
    assert sandbox.commands.run("cat note; echo $KEPT").stdout == "unsynced\nvariable\n"


@pytest.mark.extension
def test_a_new_size_needs_a_reboot(fresh):
    booted, before = boot_id(fresh), fresh.get_info()
    size = {"cpu_count": 2 if before.cpu_count == 1 else 1, "memory_mb": before.memory_mb + 128}
    fresh.connect(on_resume={"action": "reboot", **size}, **SLOW)
    assert (boot_id(fresh), fresh.get_info().memory_mb) == (booted, before.memory_mb)

    fresh.pause(**SLOW)
    with pytest.raises(SandboxException, match=r"400.*reboot"):
        fresh.connect(on_resume={"action": "restore", **size}, **SLOW)
    assert is_paused(fresh)

    fresh.connect(on_resume={"action": "reboot", **size}, **SLOW)
    after = fresh.get_info()
    assert {"cpu_count": after.cpu_count, "memory_mb": after.memory_mb} == size
    assert int(fresh.commands.run("nproc").stdout) == size["cpu_count"]


def test_a_reboot_drops_the_memory_that_a_pause_kept(fresh):
    booted = boot_id(fresh)
    start_counter(fresh)
    fresh.commands.run("echo unsynced > note")
    fresh.pause(**SLOW)
    fresh.connect(on_resume="reboot", **SLOW)
    assert boot_id(fresh) != booted
    assert count(fresh) is None
    assert fresh.files.read("note") == "unsynced\n"


@pytest.mark.parametrize("mode", ["full", "filesystem"])
async def test_a_pause_on_timeout(api, create, mode):
    sandbox = create(lifecycle={"on_timeout": {"action": "pause", "mode": mode}})
    booted = boot_id(sandbox)
    start_counter(sandbox)
    sandbox.commands.run("echo unsynced > note")
    await time_out(sandbox)
    assert wire.detail(api, sandbox)["pauseMode"] == mode
    assert not sandbox.is_running()

    sandbox.connect(**SLOW)
    assert sandbox.files.read("note") == "unsynced\n"
    carried_on = (boot_id(sandbox) == booted, count(sandbox))
    assert carried_on == ((True, 1) if mode == "full" else (False, None))


@pytest.mark.parametrize(
    "options",
    [
        {"autoPauseMemory": False},
        {"autoPauseMemory": False, "autoPause": False},
        {"autoPauseMemory": False, "autoPause": True, "autoResume": {"enabled": True}},
        {"autoPause": "yes"},
        {"autoPause": True, "autoResume": True},
        {"pausedRetentionSeconds": HOUR - 1},
        {"pausedRetentionSeconds": CENTURY + 1},
    ],
    ids=str,
)
def test_a_lifecycle_that_makes_no_sense_is_refused(api, label, options):
    body = {"templateID": "base", "metadata": label, **options}
    assert_error(api.post("/v2/sandboxes", json=body), 400)
    assert Sandbox.list(SandboxQuery(metadata=label)).next_items() == []


async def test_retention_runs_only_while_paused(sdk, create, label):
    def retention():
        info = sandbox.get_info()
        [listed] = Sandbox.list(SandboxQuery(metadata=label)).next_items()
        assert listed.paused_expires_at == info.paused_expires_at
        return info.lifecycle["paused_retention"], info.paused_expires_at

    sandbox = create(lifecycle={"on_timeout": "pause", "paused_retention": HOUR})
    assert retention() == (HOUR, None)
    sandbox.pause(**SLOW)
    paused_at = sandbox.get_info().end_at
    assert retention() == (HOUR, paused_at + timedelta(hours=1))

    await sdk.set_paused_retention(sandbox.sandbox_id, CENTURY)
    seconds, expires_at = retention()
    assert seconds == CENTURY
    assert CENTURY <= (expires_at - paused_at).total_seconds() < CENTURY + PATIENCE
    await sdk.set_paused_retention(sandbox.sandbox_id, None)
    assert retention() == (None, None)

    await sdk.set_paused_retention(sandbox.sandbox_id, 2 * HOUR)
    sandbox.connect(**SLOW)
    assert retention() == (2 * HOUR, None)


def test_without_a_retention_both_keys_are_present_and_null(api, paused):
    detail = wire.detail(api, paused)
    assert (detail["pausedRetentionSeconds"], detail["expiresAt"]) == (None, None)
