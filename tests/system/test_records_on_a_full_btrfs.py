"""SQLite maps a file, and the lab's kernel answers a store into it on a full btrfs with SIGBUS."""

import shlex

import pytest

from tests.harness import disks

pytestmark = pytest.mark.slow

PROGRAM = """
import asyncio, mmap, pathlib, subprocess, sys, threading
from core.storage.sqlite import Sqlite
disk, case = pathlib.Path(sys.argv[1]), sys.argv[2]

def fill():
    for size in ("1M", "4K", "4K"):  # To the last block. The sync has the next store fault.
        dd = f"dd if=/dev/zero of={disk}/filler bs={size} oflag=append conv=notrunc"
        subprocess.run(f"{dd} 2> /dev/null; sync -f {disk}", shell=True)

async def main():
    database = Sqlite(disk / "records/space.db")
    await database.run(lambda db: db.exec_driver_sql("CREATE TABLE notes (text)"))
    if case == "another fault":
        with (disk / "short").open("w+b") as file:
            file.truncate(4096)
            mapped = mmap.mmap(file.fileno(), 4096)
            file.truncate(0)
            mapped[0] = 1
    if case == "no ballast":
        (disk / "records/ballast").unlink()
    fill()
    if case == "no ballast":
        threading.Timer(5, (disk / "filler").unlink).start()
    await database.run(lambda db: db.exec_driver_sql("INSERT INTO notes VALUES ('kept')"))
    print(await database.read(lambda db: db.exec_driver_sql("SELECT * FROM notes").scalar()))

asyncio.run(main())
"""


def outcome(host, case):
    with disks.small_disk(host, "300M") as directory:
        return host.run(f"{host.python} -c {shlex.join([PROGRAM, directory, case])}")


@pytest.mark.parametrize("case", ["ballast", "no ballast"])
def test_the_process_lives_and_its_write_is_kept(firecracker_host, case):
    status, output = outcome(firecracker_host, case)
    assert (status, output.split()[-1:]) == (0, ["kept"]), output


def test_a_fault_with_another_cause_still_ends_the_process(firecracker_host):
    assert outcome(firecracker_host, "another fault")[0] in (128 + 7, -7)
