import asyncio
import contextlib

import pytest

from core.model.errors import DiskFull
from core.storage.sqlite import Sqlite
from tests.harness import disks
from tests.harness.hosts import ThisMachine

HERE = ThisMachine()


@pytest.fixture
def path(tmp_path):
    """Of a database that has been used and closed, which deletes the files of its log."""
    HERE.sh(f"mount -t tmpfs -o size=160M disk {tmp_path}")  # Others keep a few blocks back.
    Sqlite(path := tmp_path / "records/space.db").close()
    yield path
    HERE.sh(f"umount --lazy {tmp_path}")


def test_the_database_opens_and_takes_a_write(path):
    def write(db):
        db.exec_driver_sql("CREATE TABLE notes AS SELECT 'kept'")
        return db.exec_driver_sql("SELECT * FROM notes").scalar()

    with disks.filled(HERE, path.parents[1]), contextlib.closing(Sqlite(path)) as database:
        assert asyncio.run(database.run(write)) == "kept"


def test_with_no_ballast_left_it_is_called_full_and_not_damaged(path):
    path.with_name("ballast").unlink()
    with disks.filled(HERE, path.parents[1]), pytest.raises(DiskFull, match="records is full"):
        Sqlite(path)
