"""The MCP gateway: starting it with a sandbox, its token, and its servers' tools."""

import json

import pytest
from e2b import Sandbox, SandboxException, SandboxQuery, Template

from conformance import public, wire
from conformance.awaitable import settled
from conformance.waiting import PATIENCE

pytestmark = public.MARKS

TEMPLATE, PORT = "mcp-gateway", 50005
SERVERS = {"time": {}, "filesystem": {"paths": ["/home/user"]}}
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "conformance", "version": "1"},
}


@pytest.fixture(scope="module")
def gateway(ours):
    return public.when_built(ours.create, TEMPLATE, timeout=3600, mcp=SERVERS)


def post(client, method, params, **more):
    body = {"jsonrpc": "2.0", "method": method, "params": params, **more}
    return client.post("/mcp", json=body, headers={"Accept": "application/json, text/event-stream"})


def ask(sandbox, method, **params):
    """Makes one request in a new session, and returns its result."""
    with wire.port_client(sandbox, PORT) as client:
        client.headers["Authorization"] = f"Bearer {sandbox.get_mcp_token()}"
        greeting = post(client, "initialize", HELLO, id=1).raise_for_status()
        if session := greeting.headers.get("Mcp-Session-Id"):
            client.headers["Mcp-Session-Id"] = session
        post(client, "notifications/initialized", {}).raise_for_status()
        text = post(client, method, params, id=2).raise_for_status().text
    events = [line[5:] for line in text.splitlines() if line.startswith("data:")]
    return json.loads(events[-1] if events else text)["result"]


def tool(sandbox, ending):
    (name,) = (t["name"] for t in ask(sandbox, "tools/list")["tools"] if t["name"].endswith(ending))
    return name


def test_the_tools_of_two_servers_are_listed_and_called(gateway):
    gateway.files.write("/home/user/note.txt", "from the sandbox")
    note = {"path": "/home/user/note.txt"}
    read = ask(gateway, "tools/call", name=tool(gateway, "read_text_file"), arguments=note)
    assert read["content"][0]["text"] == "from the sandbox"

    zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    converted = ask(gateway, "tools/call", name=tool(gateway, "convert_time"), arguments=zones)
    assert "T21:00:00+09:00" in converted["content"][0]["text"]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}], ids=["none", "wrong"])
def test_a_request_without_the_token_is_refused(gateway, headers):
    with wire.port_client(gateway, PORT) as client:
        client.headers.update(headers)
        assert post(client, "initialize", HELLO, id=1).status_code == 401


async def test_a_client_that_connects_later_finds_the_url_and_the_token(sdk, gateway):
    again = await sdk.connect(gateway.sandbox_id, request_timeout=PATIENCE)
    assert await again.get_mcp_token() == gateway.get_mcp_token()
    assert await settled(again.get_mcp_url()) == f"https://{gateway.get_host(PORT)}/mcp"


@pytest.mark.extension
@pytest.mark.parametrize(
    ("servers", "cause"),
    [
        ({"filesystems": {}}, "no server 'filesystems'. Did you mean filesystem"),
        ({"exa": {}}, "exa needs a value for apiKey"),
        ({"filesystem": {"paths": ["/absent"]}}, "(?s)filesystem ended as it started.*/absent"),
    ],
    ids=["name", "setting", "start"],
)
def test_a_mistake_fails_the_create_with_its_cause(gateway, create, label, servers, cause):
    with pytest.raises(SandboxException, match=cause):
        create(mcp=servers)
    assert Sandbox.list(SandboxQuery(metadata=label)).next_items() == []


def test_a_template_with_a_server_added(gateway, create, name):
    Template.build(Template().from_template(TEMPLATE).add_mcp_server("time"), name)
    assert tool(create(name, mcp={"time": {}}), "get_current_time")
