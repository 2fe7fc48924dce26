"""An MCP server for the tests to put in a git repository. It runs in a sandbox."""

import os
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer

INSTALLED = Path("installed").read_text().strip()

server = MCPServer("ours")


@server.tool()
def get_current_time() -> str:
    return "teatime"


@server.tool()
async def describe(context: Context) -> str:
    await context.report_progress(1, 2)
    token = os.getenv("GATEWAY_ACCESS_TOKEN")
    return f"{INSTALLED} {os.environ['COLOUR']} {token}"


@server.tool()
def crash() -> str:
    os.write(2, b"last words\n")
    os._exit(1)


@server.prompt()
def greet(name: str) -> str:
    return f"Hello, {name}"


@server.resource("notes://{title}")
def note(title: str) -> str:
    return title.upper()


server.run()
