"""Prints which of some words are in a sparse file, or in processes' memory. Runs on any host.

search.py WORD,WORD file PATH
search.py WORD,WORD memory PID...
"""

import contextlib
import os
import sys

STEP, OVERLAP = 2**22, 256


def data_in(descriptor):
    end = 0
    with contextlib.suppress(OSError):  # Past the last data.
        while True:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            yield start, (end := os.lseek(descriptor, start, os.SEEK_HOLE))


def mappings_of(pid):
    with open(f"/proc/{pid}/maps") as maps:
        spans = [line.split()[0] for line in maps if line.split()[1].startswith("rw")]
    return [[int(address, 16) for address in span.split("-")] for span in spans]


words, kind, *targets = sys.argv[1:]
found = set()
for target in targets:
    # A process may end before its turn. Callers also search for a word that must be found.
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        descriptor = os.open(target if kind == "file" else f"/proc/{target}/mem", os.O_RDONLY)
        for start, end in data_in(descriptor) if kind == "file" else mappings_of(target):
            for offset in range(start, end, STEP):
                block = os.pread(descriptor, min(STEP + OVERLAP, end - offset), offset)
                found.update(word for word in words.split(",") if word.encode() in block)
print(*found)
