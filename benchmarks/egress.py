"""The gateway, against a bare relay and against mitmproxy. The same load runs on every side."""

import contextlib
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from e2b import Sandbox, Secret

from benchmarks.comparison import Result, Target, Trial, compared, medians
from benchmarks.rig import PROGRAMS, Rig, cpu_seconds, own_processes, running, wait_for
from tests.harness.guests import header_rule, only
from tests.harness.internet import A

_NAME, _VALUE = "bench.a.test", "a-secret-for-the-benchmark"
_BULK, _HTTPS, _RELAY, _MITMPROXY = 7692, 7693, 7694, 7695
_MEBIBYTES, _CONNECTIONS, _REQUESTS, _ROUNDS = 2048, 8, 250, 25


def spliced(rig: Rig) -> Iterator[Result]:
    relay = running(sys.executable, PROGRAMS / "relay.py", _RELAY, A, _BULK)
    with _origin(rig), relay, rig.server() as (_, client):
        wait_for("127.0.0.1", _RELAY)
        ours, floor, direct = medians(
            _ROUNDS,
            _in_sandbox(client.ready(), "drain.py", A, _BULK, _MEBIBYTES),
            _on_the_host("drain.py", "127.0.0.1", _RELAY, _MEBIBYTES),
            _on_the_host("drain.py", A, _BULK, _MEBIBYTES),
        )
    yield Result("Spliced egress, against a bare relay", "MiB/s", _ROUNDS, ours, floor, Target(0.9))
    yield Result("Spliced egress, against a direct connection", "MiB/s", _ROUNDS, ours, direct)


def intercepted(rig: Rig) -> Iterator[Result]:
    venv = rig.environments.python("mitmproxy", rig.environments.pin("mitmproxy"))
    mitmproxy = running(
        *(venv / "bin/mitmdump", "--quiet", "--ssl-insecure", "--set", f"confdir={rig.scratch}"),
        *("--mode", f"reverse:https://{_NAME}:{_HTTPS}@127.0.0.1:{_MITMPROXY}"),
        *("--modify-headers", f"/~q/Authorization/Bearer {_VALUE}"),
    )
    with _origin(rig), mitmproxy, rig.server() as (server, client):
        wait_for("127.0.0.1", _MITMPROXY)
        load = _CONNECTIONS, _REQUESTS
        sandbox = client.ready(network=_with_the_secret(server))
        both = compared(
            _ROUNDS,
            _in_sandbox(sandbox, "ask.py", A, _HTTPS, _NAME, *load),
            _on_the_host("ask.py", "127.0.0.1", _MITMPROXY, _NAME, *load),
        )
    yield Result("HTTPS with a secret, against mitmproxy", "a second", *both, Target(5))


def workers(rig: Rig) -> Iterator[Result]:
    """The clients and the origin share the cores too, so this goes by CPU time and not the clock.

    It counts the requests that each second of the busiest of the server's processes relays.
    """

    def with_workers(count: int) -> Trial:
        server, client = stack.enter_context(rig.server("--gateway-workers", str(count)))
        network, loads = _with_the_secret(server), []
        for _ in range(2):
            sandbox = client.ready(network=network)
            loads.append(_in_sandbox(sandbox, "ask.py", A, _HTTPS, _NAME, _CONNECTIONS, _REQUESTS))
            time.sleep(3)  # The second worker starts in this time.

        def trial() -> float:
            before = {pid: cpu_seconds(pid) for pid in own_processes(server)}
            list(threads.map(lambda load: load(), loads))
            busiest = max(cpu_seconds(pid) - then for pid, then in before.items())
            return len(loads) * _CONNECTIONS * _REQUESTS / busiest

        return trial

    with _origin(rig), contextlib.ExitStack() as stack, ThreadPoolExecutor(2) as threads:
        both = compared(_ROUNDS, with_workers(2), with_workers(1))
    name = "HTTPS with a secret on two workers, against one"
    yield Result(name, "a second of CPU", *both, Target(1.7))


def _with_the_secret(server: Any) -> Any:
    secret = Secret.create("bench", _VALUE, **server.options)
    return only(_NAME, rules=header_rule(_NAME, Authorization=f"Bearer {Secret.fill(secret)}"))


@contextlib.contextmanager
def _origin(rig: Rig) -> Iterator[None]:
    (pem := rig.scratch / "origin.pem").write_bytes(rig.internet.authority.issue(_NAME))
    command = (sys.executable, PROGRAMS / "origin.py", A, _BULK, _HTTPS, pem, f"Bearer {_VALUE}")
    with contextlib.ExitStack() as origin:
        with rig.internet.far.entered():
            origin.enter_context(running(*command))
        wait_for(A, _HTTPS)
        yield


def _in_sandbox(sandbox: Sandbox, program: str, *arguments: object) -> Trial:
    sandbox.files.write(program, (PROGRAMS / program).read_text())
    command = shlex.join(["python", program, *map(str, arguments)])
    return lambda: float(sandbox.commands.run(command).stdout)


def _on_the_host(program: str, *arguments: object) -> Trial:
    command = [sys.executable, str(PROGRAMS / program), *map(str, arguments)]
    return lambda: float(subprocess.check_output(command, timeout=60))
