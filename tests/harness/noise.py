"""One team doing its worst with ordinary calls.

    python -m tests.harness.noise small|full NAME...

starts the named noises on the server that the `E2B_*` variables name, prints a line once they are
all going, and keeps them up until its input ends. The tests run it small, and a benchmark in full.
"""

import asyncio
import base64
import contextlib
import json
import os
import struct
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from space import port
from tests.harness.internet import BANNER, A

URL, KEY = os.getenv("E2B_API_URL", ""), os.getenv("E2B_API_KEY", "")
BY_NAME = {"allowOut": ["*.a.test"], "denyOut": ["0.0.0.0/0"]}

CONNECT = f"""
import socket, time
held = []
for _ in range(1000):
    try: held.append(socket.create_connection(({A!r}, {BANNER}), 60)); held[-1].recv(1)
    except OSError: pass
print(flush=True); time.sleep(900)
"""
LOOK_UP = """
import os, socket
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.connect((open("/etc/resolv.conf").read().split("nameserver")[1].split()[0], 53))
print(flush=True)
while True:
    name = os.urandom(8).hex().encode()
    udp.send(b"ab\\1\\0\\0\\1" + bytes(6) + b"\\x10" + name + b"\\4many\\1a\\4test\\0\\0\\1\\0\\1")
"""
TRICKLE = f"""
import socket
def connect(start):
    (tcp := socket.create_connection(({A!r}, 443))).setsockopt(6, socket.TCP_NODELAY, 1)
    tcp.send(start)
    return tcp
records = b"\\x16\\3\\1\\0\\4\\1\\0\\xff\\xff" + (b"\\x16\\3\\1\\2\\0" + bytes(512)) * 60
starts = [records + b"\\x16\\3\\1\\x40\\0", b"GET / HTTP/1.1\\r\\nA: " + b"a" * 30000] * 50
held = list(map(connect, starts))
print(flush=True)
while True:
    for number, start in enumerate(starts):
        try: held[number].send(b"a")
        except OSError: held[number] = connect(start)
"""


class Noise:
    def __init__(self, api, is_full):
        self._api, self._is_full = api, is_full
        self._open = []
        self.loops = []  # They begin last, or the team's other set-up would queue behind them.

    async def connections(self):
        await self._in_each(self._count(1, 11), ["python3", "-c", CONNECT])

    async def metadata(self):
        large = {f"key{number}": "x" * 1000 for number in range(1000)}
        for _ in range(self._count(4, 100)):
            await self._create(metadata=large)
        self._repeat(10, "GET /v2/sandboxes", {"X-API-Key": KEY})

    async def listings(self):
        sandbox, count = await self._create(), self._count(10_000, 140_000)
        script = f"mkdir /tmp/many; cd /tmp/many; seq {count} | xargs touch; echo"
        await self._start(sandbox, ["sh", "-c", script])
        headers = sandbox | {"Content-Type": "application/json"}
        self._repeat(8, "POST /filesystem.Filesystem/ListDir", headers, b'{"path": "/tmp/many"}')

    async def input(self):
        data = base64.b64encode(bytes(23 * 2**20))
        body = b'{"process": {"tag": "deaf"}, "input": {"stdin": "%b"}}' % data
        for _ in range(6):
            sandbox = await self._create()
            await self._start(sandbox, ["sh", "-c", "echo; exec sleep 900"], tag="deaf")
            headers = sandbox | {"Content-Type": "application/json"}
            for _ in range(2):
                with contextlib.suppress(ConnectionError):
                    await self._send("POST /process.Process/SendInput", headers, body)

    async def unread(self):
        for _ in range(self._count(1, 4)):
            sandbox = await self._create()
            for _ in range(self._count(300, 250)):
                await self._start(sandbox, ["cat", "/dev/zero"])

    async def lookups(self):
        await self._in_each(self._count(1, 10), ["python3", "-c", LOOK_UP], network=BY_NAME)

    async def cpu(self):
        await self._in_each(self._count(4, 19), ["sh", "-c", "echo; exec yes > /dev/null"])

    async def trickle(self):
        await self._in_each(self._count(1, 4), ["python3", "-c", TRICKLE], network=BY_NAME)

    async def junk(self):
        for _ in range(self._count(2, 30)):
            await self._create()
        self._repeat(8, "GET /files?path=a", {"X-Access-Token": "0" * 64})
        self._repeat(8, "GET /files?path=a&signature=v1_junk", {})

    def _count(self, small, full):
        return full if self._is_full else small

    async def _create(self, **body):
        response = await self._api.post(
            "/sandboxes", json={"templateID": "base", "timeout": 900, **body}
        )
        made = response.raise_for_status().json()
        return {"E2b-Sandbox-Id": made["sandboxID"], "X-Access-Token": made["envdAccessToken"]}

    async def _in_each(self, count, argv, **body):
        sandboxes = [await self._create(**body) for _ in range(count)]
        await asyncio.gather(*(self._start(each, argv) for each in sandboxes))

    async def _start(self, sandbox, argv, **more):
        """Reads a command's stream up to its first output, and no further."""
        message = json.dumps({"process": {"cmd": argv[0], "args": argv[1:]}, **more}).encode()
        headers = sandbox | {"Content-Type": "application/connect+json"}
        frame = struct.pack("!BI", 0, len(message)) + message
        reader, _ = await self._send("POST /process.Process/Start", headers, frame)
        await reader.readuntil(b'"stdout"')

    async def _send(self, line, headers, body=b""):
        reader, writer = await asyncio.open_connection(urlsplit(URL).hostname, urlsplit(URL).port)
        self._open.append(writer)
        writer.write(_request(line, headers, body))
        await writer.drain()
        return reader, writer

    def _repeat(self, at_once, line, headers, body=b""):
        async def repeat():
            address = urlsplit(URL).hostname, urlsplit(URL).port
            reader, writer = await asyncio.open_connection(*address, limit=2**20)
            while True:
                writer.write(_request(line, headers, body))
                await _skip_response(reader)

        self.loops += [repeat] * at_once


NAMES = [name for name in vars(Noise) if not name.startswith("_")]


def _request(line, headers, body):
    lines = [f"{line} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, *(f"{k}: {v}" for k, v in headers.items()), "", ""]).encode() + body


async def _skip_response(reader):
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    if b"chunked" not in head:
        await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        return
    while len(await reader.readexactly(int(await reader.readline(), 16) + 2)) > 2:
        pass


async def _main(size, *names):
    port.allow_many_files()
    async with (
        httpx.AsyncClient(base_url=URL, headers={"X-API-Key": KEY}, timeout=240) as api,
        asyncio.TaskGroup() as tasks,
    ):
        noise = Noise(api, size == "full")
        for name in names:
            await getattr(noise, name)()
        for loop in noise.loops:
            tasks.create_task(loop())
        print(flush=True)
        await asyncio.to_thread(sys.stdin.read)
        os._exit(0)


@contextlib.contextmanager
def made(endpoint, key, size, *names):
    """The clients have a low priority, since on a real host they would be on other machines."""
    command = ["nice", sys.executable, "-m", "tests.harness.noise", size, *names]
    env = os.environ | {"E2B_API_URL": endpoint.url, "E2B_API_KEY": key}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, env=env, cwd=Path(__file__).parents[2], **pipes) as program:
        try:
            assert program.stdout.readline(), "the noise did not start"
            with contextlib.suppress(FileNotFoundError):  # Where sessions are weighed, nice is not.
                Path(f"/proc/{program.pid}/autogroup").write_text("19")
            yield
            assert program.poll() is None, "the noise ended early"
        finally:
            program.kill()
    with httpx.Client(base_url=endpoint.url, headers={"X-API-Key": key}, timeout=240) as api:
        while found := api.get("/v2/sandboxes?limit=10").json():
            for each in found:
                api.delete(f"/sandboxes/{each['sandboxID']}")


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
