"""Calls that work, but not as on hosted E2B. docs/compatibility.md has a row for each."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from e2b_compat.control import builds, clones, sandboxes, templates
from space.migration.features import CREATE, START
from space.migration.tap import Call


class Finding(NamedTuple):
    what: str
    remedy: str


_USE_KVM = "Run on a host with KVM, where sandboxes are microVMs."

BASE = Finding(
    "`base` has Python 3.13, not 3.11, and fewer libraries.",
    "If that matters, build a template from the image that you want.",
)
INSECURE = Finding(
    "`secure=False` has no effect: a sandbox always needs its token.",
    "The SDKs send it. Add X-Access-Token to your own requests, and sign file URLs.",
)
BY_NAME = Finding(
    "Only HTTP and HTTPS reach a host that is allowed by name, and the gateway ends their TLS.",
    "For another protocol, allow the address. For a pinned certificate, use --egress-tls-exempt.",
)
ONE_TAG = Finding(
    "Deleting NAME:TAG, as `delete_snapshot` does, leaves the template's other tags.",
    "To delete them all, give the name alone.",
)
CLONE = Finding("A container's snapshots and forks carry files, but no processes.", _USE_KVM)
FROZEN = Finding("A paused container stays in memory, and counts as running in quotas.", _USE_KVM)

# Programs that a command or a build step may name, and whether only containers lack them.
_PROGRAMS: list[tuple[str, bool, Finding]] = [
    (
        "systemctl journalctl",
        False,
        Finding(
            "Sandboxes have no systemd.",
            "Start the service with the template's start command, or as a background command.",
        ),
    ),
    (
        "ping traceroute",
        False,
        Finding("ICMP does not leave a sandbox.", "Test a connection with curl or nc."),
    ),
    (
        "docker dockerd podman mount s3fs gcsfuse fusermount fusermount3 iptables modprobe",
        True,
        Finding("A container cannot mount, run containers or change its network.", _USE_KVM),
    ),
]
_BETWEEN_COMMANDS = re.compile(r"[;&|(`\n]")
# What may stand before a program's name: keywords, wrappers, their options, and variables.
_PRELUDE = re.compile(
    r"if|then|else|elif|while|until|do|[!{]|sudo|exec|env|time|timeout|nohup|root|user"
    r"|-\S*|[0-9.]+[smh]?|\w+=.*"
)
_MOST_COMMANDS = 2000  # The limit for one script, since this runs on the server's event loop.


def differences_of(call: Call, *, saves_memory: bool) -> Iterator[Finding]:
    """The call must have succeeded, so that its request is known to be well formed."""
    request = call.request
    if call.is_for(*CREATE):
        if call.reply.get("templateID") == "base":
            yield BASE
        if request.get("secure") is False:
            yield INSECURE
        keeps_memory = request.get("autoPause") and request.get("autoPauseMemory") is not False
        if keeps_memory and not saves_memory:
            yield FROZEN
        yield from _of_network(request.get("network") or {})
    elif call.is_for(sandboxes.set_network):
        yield from _of_network(request)
    elif call.is_for(clones.fork, clones.snapshot):
        if not saves_memory and request.get("memory") is not False:
            yield CLONE
    elif call.is_for(sandboxes.pause):
        if not saves_memory and request.get("memory") is not False:
            yield FROZEN
    elif call.is_for(templates.delete) and ":" in unquote(call.line):
        yield ONE_TAG
    elif call.matches(START):
        yield from _of_script("\n".join(request["process"].get("args", ())), saves_memory)
    elif call.is_for(builds.start):
        steps = (step for step in request.get("steps") or () if step["type"] == "RUN")
        scripts = [request.get("startCmd") or "", *(a for s in steps for a in s.get("args") or ())]
        yield from _of_script("\n".join(scripts), saves_memory)
    elif call.is_for(builds.status):
        for entry in call.reply.get("logEntries", ()):
            if entry["level"] == "warn":
                yield Finding(f"A build warned: {entry['message']}", "See docs/templates.md.")


def _of_network(network: dict[str, Any]) -> Iterator[Finding]:
    if any(re.fullmatch(r"[^:]*[a-zA-Z][^:]*", entry) for entry in network.get("allowOut") or ()):
        yield BY_NAME


def _of_script(script: str, saves_memory: bool) -> Iterator[Finding]:
    run = set(map(_program_of, _BETWEEN_COMMANDS.split(script, _MOST_COMMANDS)))
    for names, only_containers, finding in _PROGRAMS:
        if not (only_containers and saves_memory) and run & set(names.split()):
            yield finding


def _program_of(command: str) -> str:
    words = command.split(maxsplit=20)
    program = next((word for word in words if not _PRELUDE.fullmatch(word)), "")
    return program.rstrip(")").rpartition("bin/")[2]
