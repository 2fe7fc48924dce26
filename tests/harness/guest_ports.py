"""Starts `guest_service.py` in a sandbox, and reaches it from outside."""

import socket
from pathlib import Path

import httpx
from websockets.sync.client import connect

SERVICE = Path(__file__).with_name("guest_service.py").read_text()


def listen(sandbox, address, port, certificate=""):
    sandbox.files.write("service.py", SERVICE)
    command = f"python service.py {address} {port} {certificate} 2> /dev/null"
    service = sandbox.commands.run(command, background=True, timeout=0)
    assert "listening" in next(iter(service))[0]


def client(server, sandbox, port):
    host = f"{port}-{sandbox.sandbox_id}.localhost:{server.port}"
    return httpx.Client(base_url=server.url, headers={"Host": host}, timeout=120)


def echoes_over_websocket(server, sandbox, port, scheme="ws", **options):
    plain = socket.create_connection((server.host.address, server.port))
    url = f"{scheme}://{port}-{sandbox.sandbox_id}.localhost:{server.port}/"
    with connect(url, sock=plain, open_timeout=120, **options) as websocket:
        websocket.send("hello")
        return websocket.recv(timeout=120) == "hello"
