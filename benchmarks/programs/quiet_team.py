"""SANDBOX_ID ROUNDS: times three kinds of call, and prints the milliseconds as JSON."""

import json
import shlex
import sys
import time
from collections.abc import Callable

from e2b import Sandbox

from conformance.bench.measures import timed

_REST = 0.005
_WARM_UP = 5
# Each request has a new name, so that it includes a lookup, and a new connection.
_OUTBOUND = f"""
import os, sys, time, urllib.request
for _ in range(int(sys.argv[1])):
    time.sleep({_REST})
    url = f"http://{{os.urandom(8).hex()}}.many.a.test"
    began = time.perf_counter()
    assert b"received" in urllib.request.urlopen(url).read()
    print(1000 * (time.perf_counter() - began))
"""


def _milliseconds(call: Callable[[], object]) -> float:
    time.sleep(_REST)
    return 1000 * timed(call)[0]


if __name__ == "__main__":
    sandbox, rounds = Sandbox.connect(sys.argv[1], timeout=3600), _WARM_UP + int(sys.argv[2])
    outbound = sandbox.commands.run(f"python -c {shlex.quote(_OUTBOUND)} {rounds}", timeout=600)
    times = {
        "a command": [_milliseconds(lambda: sandbox.commands.run("true")) for _ in range(rounds)],
        "`get_info`": [_milliseconds(sandbox.get_info) for _ in range(rounds)],
        "an outbound request": list(map(float, outbound.stdout.split())),
    }
    print(json.dumps({call: each[_WARM_UP:] for call, each in times.items()}))
