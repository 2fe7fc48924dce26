"""Migrating a release's records arrives at today's schema, and keeps every value."""

import contextlib
import functools
import tarfile

import psycopg
import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from core.storage import schema
from core.storage.postgres import Postgres
from core.storage.sqlite import Sqlite
from tests.harness.releases import RELEASES
from tests.harness.stored import STORED

FILLED = {"teams", "api_keys", "sandboxes", "secrets", "builds", "sandbox_events", "egress_audit"}
NOT_KEPT = {"alembic_version", "receipts"}


def in_sqlite(request, stored):
    home = request.getfixturevalue("tmp_path")
    with tarfile.open(stored / "one-machine/data-directory.tar.xz") as archive:
        records = (each for each in archive if each.name.startswith("./records/space.db"))
        archive.extractall(home, records, filter="data")
    file = home / "records/space.db"
    return f"sqlite:///{file}", functools.partial(Sqlite, file)


def in_postgres(request, stored):
    url = request.getfixturevalue("postgres").new_database()
    with psycopg.connect(url) as connection:
        connection.execute((stored / "cluster/records.sql").read_text())
    return url.replace("postgresql:", "postgresql+psycopg:"), functools.partial(Postgres, url)


def rows(db, tables):
    return {
        name: sorted(map(repr, db.execute(table.select())))
        for name, table in tables.tables.items()
        if name not in NOT_KEPT
    }


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("load", [in_sqlite, in_postgres])
async def test_a_migration_keeps_every_row(request, load, release):
    url, open_database = load(request, STORED / release)
    old_tables = sqlalchemy.MetaData()
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as db:
        old_tables.reflect(db)
        before = rows(db, old_tables)
    assert all(before[name] for name in FILLED)

    def differences(db):
        return compare_metadata(MigrationContext.configure(db), schema.tables)

    with contextlib.closing(open_database()) as database:
        assert await database.run(differences) == []
        assert await database.run(lambda db: rows(db, old_tables)) == before
