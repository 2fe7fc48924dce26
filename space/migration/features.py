"""What a call says of the program: its client, and the features that it uses."""

import re
from collections.abc import Iterator

from e2b_compat.control import sandboxes
from space.migration.tap import Call

CREATE = sandboxes.create, sandboxes.create_v1
START = r"POST /process\.Process/Start"

# The features of the calls into a sandbox. The first pattern that matches wins.
_BY_LINE = {
    "port": "ports",
    "interpreter": "code interpreter",
    r"\w+ /process\.Process/Update": "terminals",
    r"\w+ /process\.Process/.*": "commands",
    r"\w+ /filesystem\.Filesystem/.*Watch.*": "watching files",
    r"\w+ /(files|filesystem\.).*": "files",
}
_BY_OPTION = {
    "autoPause": sandboxes.PAUSING,
    "network": sandboxes.NETWORK,
    "volumeMounts": "volumes",
    "mcp": "MCP",
    "iam": "workload identity",
}


def features_of(call: Call) -> Iterator[str]:
    if call.matches(START) and call.request.get("pty"):
        yield "terminals"
    elif call.route and call.route.subject:
        yield call.route.subject
    elif feature := next((name for line, name in _BY_LINE.items() if call.matches(line)), None):
        yield feature
    if call.is_for(*CREATE):
        yield from (name for option, name in _BY_OPTION.items() if call.request.get(option))


def client_of(call: Call) -> str | None:
    """The SDKs, and the libraries on top of them, each add `name/version` to the user agent."""
    agent = call.headers.get("user-agent", "")
    if call.line == "port" or "e2b" not in agent.lower():
        return None
    return " ".join(re.findall(r"[\w@/.-]+/[\w.+-]+", agent[:300])) or None
