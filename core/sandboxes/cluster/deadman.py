"""A program that freezes a node's sandboxes once its lease has run out. See `membership`.

It outlives the server and its container, so it opens all that it needs at the start.
"""

import os
import struct
import sys
import time

DEADLINE = struct.Struct("d")  # By the clock below, which no one sets and no sleep stops.


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def main(lease_file: str, freezer_file: str, frozen: str) -> None:
    lease, freezer = os.open(lease_file, os.O_RDONLY), os.open(freezer_file, os.O_WRONLY)
    if os.fork():
        return
    while True:
        (deadline,) = DEADLINE.unpack(os.pread(lease, DEADLINE.size, 0))
        if now() >= deadline:
            os.pwrite(freezer, frozen.encode(), 0)
        time.sleep(0.25)


if __name__ == "__main__":
    main(*sys.argv[1:])
