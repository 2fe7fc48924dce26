"""Calls that this server turned down, where hosted E2B may well have served them."""

import re

from core.attachments.egress.control import Decision
from core.builds.public.interpreter import template as interpreter
from e2b_compat.control import builds
from space.migration.differences import Finding
from space.migration.features import CREATE, features_of
from space.migration.tap import Call

_IN_A_SANDBOX = r"port|\w+ /(files|health|process\.|filesystem\.).*"
_LIMITS = (413, 429, 507, "resource_exhausted")

_BY_TEXT = {
    interpreter.ADVICE: "Add --interpreter to `space run`.",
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
        code == 404 and call.is_for(*CREATE)
    ):
        remedy = "Change the call as the message says. See docs/compatibility.md."
    else:
        return None
    remedy = next((better for text, better in _BY_TEXT.items() if text in message), remedy)
    return Finding(f"{next(features_of(call), call.line)}: {message}", remedy)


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
