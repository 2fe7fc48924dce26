"""What only a database across a network can do to a transaction."""

import asyncio
import contextlib
import functools
import os
import random
import socket

import pytest
import sqlalchemy

from core.model.errors import HostError, InvalidRequest, Unavailable
from core.storage.backlog import Backlog
from core.storage.postgres import Postgres
from core.storage.schema import cluster_facts
from tests.harness import stores

NAMES = sqlalchemy.select(cluster_facts.c.name).order_by(cluster_facts.c.name)


def add(name):
    return lambda db: db.execute(cluster_facts.insert(), {"name": name, "value": ""})


async def names(database):
    return await database.run(lambda db: db.scalars(NAMES).all())


async def once_it_answers(call):
    async with asyncio.timeout(120):
        while True:
            with contextlib.suppress(Unavailable):
                return await call()
            await asyncio.sleep(0.05)


@pytest.fixture(scope="module")
def server(outside):
    """Not the shared one, since these tests crash it."""
    with stores.postgres(outside) as running:
        yield running


@pytest.fixture
def url(server):
    return server.new_database()


@pytest.fixture
def direct(url):
    with contextlib.closing(Postgres(url)) as database:
        yield database


@contextlib.asynccontextmanager
async def hanging_up_at_a_commit(url, mishap):
    """A database behind a proxy. At the first commit, `mishap` may deliver it, or hang up."""
    address, mishaps = sqlalchemy.make_url(url), []

    async def pass_on(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            back, forth = await asyncio.open_connection(address.host, address.port)
            answers = asyncio.create_task(pour(back, writer))
            with contextlib.closing(forth):
                while data := await reader.read(2**16):
                    if b"COMMIT\0" in data and mishaps:
                        answers.cancel()
                        await mishaps.pop()(functools.partial(forth.write, data), writer.close)
                        break
                    forth.write(data)

    async def pour(reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)

    async with await asyncio.start_server(pass_on, "127.0.0.1") as proxy:
        proxied = address.set(port=proxy.sockets[0].getsockname()[1]).render_as_string()
        with contextlib.closing(await asyncio.to_thread(Postgres, proxied)) as database:
            mishaps.append(mishap)
            yield database
    assert not mishaps


@pytest.mark.parametrize("fate", ["unanswered", "lost", "late", "lost in a crash"])
async def test_a_commit_that_gets_no_answer_happens_once(server, url, direct, fate):
    async def mishap(deliver, hang_up):
        if fate == "unanswered":
            deliver()
        elif fate == "late":
            hang_up()
            await asyncio.sleep(1)
            deliver()
        elif fate == "lost in a crash":
            server.stop()
            server.start()
            for _ in range(10):  # These get the transaction ids that the server has forgotten.
                server.query("SELECT pg_current_xact_id()")

    async with hanging_up_at_a_commit(url, mishap) as database:
        await database.run(add("once"))  # A second time would break the primary key.
    assert await once_it_answers(lambda: names(direct)) == ["once"]


async def test_an_outage_fails_calls_and_keeps_a_logs_rows(server, direct):
    def write(db, rows):
        db.execute(cluster_facts.insert(), rows)

    backlog = Backlog(direct, "sandbox", write, lambda *_: {"name": "gap", "value": ""})
    backlog.add([{"name": "a", "value": ""}])
    server.stop()
    try:
        for call in (backlog.flush(), direct.run(add("refused"))):
            with pytest.raises(Unavailable):
                await call
    finally:
        server.start()
    backlog.add([{"name": "b", "value": ""}])
    await once_it_answers(backlog.flush)
    assert await names(direct) == ["a", "b"]


async def test_transactions_that_race_act_as_if_they_took_turns(direct):
    def add_the_next(db):
        add(str(len(db.scalars(NAMES).all())))(db)

    await asyncio.gather(*(direct.run(add_the_next) for _ in range(10)))
    assert await names(direct) == list("0123456789")


@pytest.mark.parametrize(
    "transaction",
    [
        add("a\0"),
        add(random.Random(0).randbytes(5000).hex()),
        lambda db: db.execute(NAMES.where(cluster_facts.c.name.in_(["a"] * 2**16))),
    ],
    ids=["a NUL", "a long key", "a long list"],
)
async def test_what_it_cannot_take_is_the_callers_fault_and_harms_no_other(direct, transaction):
    with pytest.raises(InvalidRequest):
        await direct.run(transaction)
    assert await names(direct) == []


def test_an_error_does_not_show_the_password(server):
    with pytest.raises(HostError, match="--database-url") as refusal:
        Postgres(server.url.replace("space@", "nobody:hunter2@"))
    assert "hunter2" not in str(refusal.value)


def test_a_silent_connection_is_probed_before_a_nat_would_drop_it(url):
    def probing(db):
        with socket.socket(fileno=os.dup(db.connection.driver_connection.fileno())) as sock:
            is_on = sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            return is_on, sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)

    with contextlib.closing(Postgres(url)) as database:
        assert asyncio.run(database.run(probing)) == (1, 5)
