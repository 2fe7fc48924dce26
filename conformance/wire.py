"""Plain HTTP, for the parts of the protocol that the SDK does not expose."""

import json
import os
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
from e2b import ConnectionConfig

from conformance.waiting import PATIENCE

_FRAME_HEADER = struct.Struct(">BI")


def api_client():
    config = ConnectionConfig()
    headers = {"X-API-Key": config.api_key}
    return httpx.Client(base_url=config.api_url, headers=headers, timeout=PATIENCE)


def envd_client(sandbox):
    headers = sandbox.connection_config.sandbox_headers
    return httpx.Client(base_url=sandbox.envd_api_url, headers=headers, timeout=PATIENCE)


def port_client(sandbox, port):
    """Sends no token. Where one address serves every sandbox, it needs no wildcard DNS."""
    url = os.getenv("E2B_SANDBOX_URL") or f"https://{sandbox.get_host(port)}"
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": str(port)}
    return httpx.Client(base_url=url, headers=headers, timeout=PATIENCE)


def at_once(count, route):
    """Returns the statuses of POSTs that are all open before the first of them is complete."""
    all_are_open = threading.Barrier(count)

    def body():
        yield b"{"
        time.sleep(0.2)  # For the server to check the key.
        all_are_open.wait(PATIENCE)
        yield b"}"

    with api_client() as api, ThreadPoolExecutor(count) as threads:
        headers = {"Content-Type": "application/json", "Content-Length": "2"}
        calls = [
            threads.submit(api.post, route, content=body(), headers=headers) for _ in range(count)
        ]
        return [call.result().status_code for call in calls]


def assert_error(response, status):
    """The Python SDK cannot parse an error of any other shape."""
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"].startswith("application/json")
    assert response.json()["code"] == status
    assert response.json()["message"]


def detail(api, sandbox):
    return api.get(f"/sandboxes/{sandbox.sandbox_id}").raise_for_status().json()


def log(api, sandbox, **params):
    response = api.get(f"/v2/sandboxes/{sandbox.sandbox_id}/logs", params=params)
    return response.raise_for_status().json()["logs"]


@contextmanager
def stream(envd, method, request, headers=None):
    """Call a server-streaming RPC. Yields an iterator of its messages, the end frame included."""
    body = json.dumps(request).encode()
    with envd.stream(
        "POST",
        method,
        content=_FRAME_HEADER.pack(0, len(body)) + body,
        headers={"Content-Type": "application/connect+json", **(headers or {})},
    ) as response:
        assert response.status_code == 200
        assert response.headers["Content-Type"] == "application/connect+json"
        yield _messages(response.iter_bytes())


def _messages(chunks):
    buffer = b""
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= _FRAME_HEADER.size:
            flags, length = _FRAME_HEADER.unpack_from(buffer)
            end = _FRAME_HEADER.size + length
            if len(buffer) < end:
                break
            message, buffer = json.loads(buffer[_FRAME_HEADER.size : end]), buffer[end:]
            yield message
            if flags == 2:
                return
    raise AssertionError("the stream closed without an end frame")
