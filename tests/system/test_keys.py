"""No credential outlives its owner, keys can change, and nothing leaks, on a single server."""

import contextlib
import sqlite3

import httpx
import pytest

from tests.harness import key_changes, native
from tests.harness.backups import scratch
from tests.harness.hosts import ThisMachine
from tests.harness.key_changes import Belongings, Holder
from tests.harness.native import ok
from tests.harness.servers import installed


@pytest.fixture(scope="module")
def server(internet, kms):
    with installed(ThisMachine(), "container", "--log-level", "debug") as server:
        server.environment = kms.variables()
        server.start()
        server.give_back_spare_disk()
        yield server


@pytest.fixture
def operator(server):
    return native.operator(server)


def test_a_revoked_key_takes_all_that_was_got_with_it(server, operator):
    key_changes.check_revocation(server, operator)


def test_the_token_keys_change(server, operator):
    key_changes.check_token_rotation(server, operator)


def test_the_encryption_keys_change(server, operator, internet):
    def data_keys():
        with contextlib.closing(sqlite3.connect(f"{server.data_dir}/records/space.db")) as db:
            return set(db.execute("SELECT id FROM server_keys WHERE purpose IN ('root', 'data')"))

    key_changes.check_encryption_rotation(server, operator, internet, data_keys)


@pytest.mark.parametrize("kind", ["operator", "metrics"])
def test_the_operators_own_keys_change(server, kind):
    def status(key):
        return httpx.get(f"{server.url}/metrics", headers={"X-API-Key": key}).status_code

    old = server.space("keys", kind)
    new = ok(native.operator(server).post(f"/v1/server-keys/{kind}/rotate"))["key"]
    assert (status(old), status(new), server.space("keys", kind)) == (401, 200, new)


def test_a_withdrawn_key_makes_one_teams_data_unreadable(server, operator, internet, kms):
    def restart():
        server.stop()
        server.start()

    key_changes.check_withdrawal(server, operator, internet, kms, restart)
    assert server.log().count(server.env["E2B_API_KEY"]) == 1  # Only the first start printed it.


def test_a_canary_is_in_no_record_backup_log_or_metric(server, operator, internet):
    belongings = Belongings(Holder(server, operator, "careful"))
    belongings.check(internet)
    canary, data, host = belongings.canary, server.data_dir, server.host
    with scratch(host) as home:
        server.space("backup", f"{home}/backup")
        places = f"{data}/records {data}/backlog {home}/backup"
        assert host.run(f"grep -rl {canary} {places}") == (1, "")
        assert host.run(f"tail -n +2 {home}/backup | zstd --test")[0] != 0
    assert host.run(f"grep -rq {belongings.sandbox.sandbox_id} {data}/records")[0] == 0
    log = belongings.holder.api.get(f"/v1/sandboxes/{belongings.sandbox.sandbox_id}/logs")
    assert canary not in server.log() + operator.get("/metrics").text + log.text
