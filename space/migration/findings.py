"""What would surprise a program's owners, and what they can do about it.

A *difference* is a call that works, but not as on hosted E2B. docs/compatibility.md has a row for
each. A *refusal* is a call that this server turned down, where hosted E2B may well have served it.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from core.attachments.egress.control import Decision
from e2b_compat.control import builds, clones, sandboxes, templates
from space.migration.tap import CREATE, START, Call


class Finding(NamedTuple):
    what: str
    remedy: str


_USE_KVM = "Run on a host with KVM, where sandboxes are microVMs."

BASE = Finding(
    "`base` has Python 3.13, not 3.11, and fewer libraries.",
    "If that matters, build a template from the image that you want.",
)
INSECURE = Finding(
    "`secure=False` has no effect without --open-sandboxes: a sandbox needs its token.",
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
        True,
        Finding("A container has systemd only if its host has cgroup v2.", _USE_KVM),
    ),
    (
        "ping traceroute",
        False,
        Finding("ICMP does not leave a sandbox.", "Test a connection with curl or nc."),
    ),
    (
        "docker dockerd podman mount s3fs gcsfuse fusermount fusermount3 iptables modprobe",
        True,
        Finding(
            "A container cannot mount or run containers unless --container-nesting is on.", _USE_KVM
        ),
    ),
]
_BETWEEN_COMMANDS = re.compile(r"[;&|(`\n]")
# What may stand before a program's name: keywords, wrappers, their options, and variables.
_PRELUDE = re.compile(
    r"if|then|else|elif|while|until|do|[!{]|sudo|exec|env|time|timeout|nohup|root|user"
    r"|-\S*|[0-9.]+[smh]?|\w+=.*"
)
_MOST_COMMANDS = 2000  # The limit for one script, since this runs on the server's event loop.

_IN_A_SANDBOX = r"port|\w+ /(files|health|process\.|filesystem\.).*"
_LIMITS = (413, 429, 507, "resource_exhausted")

_STILL_BUILDING = "is being built for its first use"

_BY_TEXT = {
    _STILL_BUILDING: "Name the template in --prebuild, which builds it before the command runs.",
    "could not be built": 'See "If a build fails" in docs/public-templates.md.',
    "what your team has built": (
        "Templates do not move from E2B. Build yours in the same run, or once with --keep."
    ),
    "(the server's --": "Give `space run` a higher value for that flag.",
}


def refusal_of(call: Call) -> Finding | None:
    """Ignores the failures that any server has, such as a missing file or an ended sandbox."""
    reply = call.reply
    code, message = reply.get("code", call.status), str(reply.get("message", ""))
    if call.line == "interpreter":
        if call.status != 400:
            return None
        message = call.received.decode(errors="replace")
        return Finding(f"run_code: {message}", "See docs/code-interpreter.md.")
    if call.is_for(builds.status) and (reason := reply.get("reason")):
        step = f"step {reason.get('step')}: "
        message = re.sub(r"(?s)^failed to run command '.*': ", step, reason["message"])
        return Finding(f"A build failed: {message}", "See docs/templates.md.")
    if code in (501, "unimplemented") or message.startswith("there is no route"):
        remedy = 'See "Not built" in docs/compatibility.md.'
    elif code in _LIMITS and call.line != "port":
        remedy = "See the settings and fixed limits in docs/configuration.md."
    elif code == 401 and not call.matches(_IN_A_SANDBOX):
        remedy = "Let the SDK read E2B_API_KEY, and do not load another key over it from `.env`."
    elif (code == 400 and not call.matches(_IN_A_SANDBOX)) or (
        (code == 404 or _STILL_BUILDING in message) and call.is_for(*CREATE)
    ):
        remedy = "Change the call as the message says. See docs/compatibility.md."
    else:
        return None
    remedy = next((better for text, better in _BY_TEXT.items() if text in message), remedy)
    return Finding(f"{next(call.features(), call.line)}: {message}", remedy)


def refusal_at_the_gateway(decision: Decision) -> Finding | None:
    """Ignores what the program's own policy denies."""
    target = decision.name or decision.address
    if decision.verdict != "refused":
        return None
    if decision.rule.startswith(("closed range", "closed: the host")):
        remedy = "If it is your own service or mirror, name it in --egress-private-allow."
    elif "ceiling" in decision.rule:
        remedy = "Add it to --egress-ceiling."
    elif decision.rule.startswith("limit of"):
        remedy = "See the limits in docs/networking.md."
    else:
        return None
    return Finding(f"Traffic to {target}: {decision.rule}", remedy)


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
        yield from _of_script("\n".join(request.get("process", {}).get("args", ())), saves_memory)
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
