"""Checks each HTTP/1.1 or HTTP/2 request, and then applies the policy's header rules to it."""

import re

from core.attachments.egress.gateway.dial import Route
from core.attachments.egress.gateway.masking import Masker
from core.attachments.egress.gateway.tenant import Flow, Refused
from core.model.hostnames import host_name
from core.network.messages import Headers, values, without
from core.secrets import placeholders

_ABSOLUTE = re.compile(rb"https?://([^/?#]*)(.*)", re.IGNORECASE)


class Malformed(Refused):
    status = 400


class Checker:
    def __init__(self, route: Route, *, secure: bool) -> None:
        self.route = route
        self.secure = secure
        self._values: set[str] = set()  # An origin may echo a secret in any later response too.

    @property
    def flow(self) -> Flow:
        flow = self.route.flow
        return Flow("http", flow.address, flow.port, flow.name)

    async def admit(self, method: bytes, target: bytes, headers: Headers) -> tuple[Headers, Masker]:
        """Returns the headers to forward and a masker for the response, or raises `Refused`."""
        check_request(self.route.flow, method, target, headers)
        headers, secrets = await self._apply_rule(headers) if self.secure else (headers, {})
        if len(self._values) > 64:
            self._values.clear()
        self._values.update(secrets.values())
        if self._values:  # Ask for no compression, or an echoed secret could not be masked.
            headers = without(headers, b"accept-encoding", b"sec-websocket-extensions")
            headers.append((b"accept-encoding", b"identity"))
        self.route.tenant.record(self.flow, "allowed", self.route.rule, secrets=tuple(secrets))
        return headers, Masker(self._values)

    def note(self, refusal: Refused) -> None:
        self.route.tenant.record(self.flow, refusal.verdict, str(refusal))

    async def _apply_rule(self, headers: Headers) -> tuple[Headers, dict[str, str]]:
        tenant, host = self.route.tenant, self.route.flow.name
        assert host
        rule = tenant.judge.headers_for(host)
        # A randomised placeholder is itself a credential, which the request has to present.
        applied = {
            name: value
            for name, value in rule.items()
            if not placeholders.has_randomised(value)
            or values(headers, name.lower().encode()) == [value.encode()]
        }
        secrets = {}
        if wanted := [name for name, value in applied.items() if placeholders.count(value)]:
            filled = await tenant.fill(host, wanted)
            applied, secrets = applied | filled.headers, filled.secrets
        kept = without(headers, *(name.lower().encode() for name in rule))
        return kept + [(name.encode(), value.encode()) for name, value in applied.items()], secrets


def check_request(flow: Flow, method: bytes, target: bytes, headers: Headers) -> None:
    """Refuses a request unless every host name in it matches the connection's host name."""
    if method.upper() == b"CONNECT":
        raise Refused("closed: CONNECT could lead anywhere")
    if values(headers, b"transfer-encoding") and values(headers, b"content-length"):
        raise Malformed("closed: the request has both Content-Length and Transfer-Encoding")
    named = values(headers, b"host") + values(headers, b":authority")
    if absolute := _ABSOLUTE.fullmatch(target):
        named.append(absolute[1])
    elif not target.startswith(b"/") and target != b"*":
        raise Malformed("closed: the request's target is not a path")
    if not named:
        raise Malformed("closed: the request names no host")
    for authority in named:
        host, _, port = authority.decode("latin-1").partition(":")
        if host_name(host) != flow.name or port not in ("", str(flow.port)):
            asked = authority[:300].decode("latin-1")
            raise Refused(f"closed: a request for {asked!a} on a connection to {flow.name}")


def explanation(flow: Flow, refusal: Refused) -> tuple[Headers, bytes]:
    """The headers and body of the response that tells the guest why its request failed."""
    did = "refused" if refusal.verdict == "refused" else "could not complete"
    text = f"The sandbox's gateway {did} a request to {flow.name or flow.address}: {refusal}\n"
    headers = [(b"content-type", b"text/plain; charset=utf-8")]
    headers += [(b"content-length", b"%d" % len(text.encode()))]
    return [*headers, (b"x-space-egress", refusal.verdict.encode())], text.encode()
