"""PORT: the least that satisfies the SDK's create and command, on the same uvicorn as SPACE."""

import sys

import uvicorn
from starlette.types import Receive, Scope, Send

_SANDBOX = b"""{"sandboxID": "idle", "templateID": "base", "clientID": "0",
    "envdVersion": "0.6.13", "envdAccessToken": "0", "cpuCount": 1, "memoryMB": 512}"""
_EVENTS = [
    bytes([flags]) + len(message).to_bytes(4) + message
    for flags, message in (
        (0, b'{"event": {"start": {"pid": 1}}}'),
        (0, b'{"event": {"end": {"exited": true, "status": "exit status 0"}}}'),
        (2, b"{}"),
    )
]


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    async def respond(status: int, kind: str, *chunks: bytes) -> None:
        headers = [(b"content-type", f"application/{kind}".encode())]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        for chunk in chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    while (await receive()).get("more_body"):
        pass
    if scope["path"].endswith("/Start"):
        await respond(200, "connect+json", *_EVENTS)
    elif scope["path"].endswith(("/sandboxes", "/connect")):
        await respond(201, "json", _SANDBOX)
    else:
        await respond(204, "json")


if __name__ == "__main__":
    uvicorn.run(
        app, port=int(sys.argv[1]), lifespan="off", log_level="error", timeout_keep_alive=600
    )
