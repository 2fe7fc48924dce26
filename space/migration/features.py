"""What a call says of the program: its client, and the features that it uses."""

import re
from collections.abc import Iterator

from space.migration.tap import Call

CREATE = "POST /sandboxes"

# The first that matches.
_BY_ROUTE = {
    "port": "ports",
    "interpreter": "code interpreter",
    r"\w+ /process\.Process/Update": "terminals",
    r"\w+ /process\.Process/.*": "commands",
    r"\w+ /filesystem\.Filesystem/.*Watch.*": "watching files",
    r"\w+ /(files|filesystem\.).*": "files",
    r"\w+ /sandboxes/ID/(pause|resume|paused-retention)": "pause and resume",
    r"\w+ /sandboxes/ID/fork": "forks",
    r"\w+ (/sandboxes/ID)?/snapshots": "snapshots",
    r"\w+ /sandboxes/ID/network": "network policies",
    r"\w+ /sandboxes(/ID)?/(metrics|logs)": "metrics and logs",
    r"\w+ /sandboxes.*": "sandboxes",
    r"\w+ /secrets.*": "secrets",
    r"\w+ /template.*": "templates",
    r"\w+ /volume.*": "volumes",
}
_BY_OPTION = {
    "autoPause": "pause and resume",
    "network": "network policies",
    "volumeMounts": "volumes",
    "mcp": "MCP",
    "iam": "workload identity",
}


def features_of(call: Call) -> Iterator[str]:
    if call.is_to(r"POST /process\.Process/Start") and call.request.get("pty"):
        yield "terminals"
        return
    if feature := next((name for route, name in _BY_ROUTE.items() if call.is_to(route)), None):
        yield feature
    if call.is_to(CREATE):
        yield from (name for option, name in _BY_OPTION.items() if call.request.get(option))


def client_of(call: Call) -> str | None:
    """The SDKs, and the libraries on top of them, each add `name/version` to the user agent."""
    agent = call.headers.get("user-agent", "")
    if call.route == "port" or "e2b" not in agent.lower():
        return None
    return " ".join(re.findall(r"[\w@/.-]+/[\w.+-]+", agent[:300])) or None
