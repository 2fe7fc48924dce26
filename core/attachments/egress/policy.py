"""What a sandbox may reach: its owner's policy, and the operator's rules around that."""

import ipaddress
import re
import ssl
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec import Struct, convert, field, structs

from core.model.errors import InvalidRequest
from core.model.hostnames import Targets, name_pattern
from core.model.sandbox import Sandbox
from core.model.settings import Settings
from core.secrets import placeholders

T = TypeVar("T")

ATTACHMENT = "egress"

MAX_ENTRIES = 1000
MAX_DNS_SERVERS = 10
MAX_RULE_HOSTS = 100
MAX_RULE_HEADERS = 20
MAX_RULE_SECRETS = 40
MAX_HEADER_VALUE = 8192

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}")
# A rule that set one of these could send a request to another host, or hide one in a body.
MAX_SUMMARISED = 100  # Entries of each list in the event of an update.
_STRUCTURAL = {"host", "content-length", "transfer-encoding", "connection", "upgrade", "te"}


class SocksProxy(Struct, frozen=True):
    address: str
    username: str = ""
    password: str = ""
    tls: bool = False
    server_name: str = ""
    ca_certificate: str = ""

    def __repr__(self) -> str:
        return f"SocksProxy({self.address!r})"

    @property
    def host_and_port(self) -> tuple[str, int]:
        url = urlsplit(f"//{self.address}")
        if not url.hostname or not url.port or url.netloc != self.address or url.username:
            raise ValueError("write it as host:port")
        return url.hostname, url.port

    def tls_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.ca_certificate or None)


class Policy(Struct, frozen=True):
    """A match in `allow` overrides `deny`. Traffic that matches neither list is allowed."""

    internet: bool | None = None  # False denies everything.
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    dns_servers: tuple[str, ...] | None = None
    rules: dict[str, dict[str, str]] = field(default_factory=dict)  # Headers to set, by host.
    proxy: SocksProxy | None = None

    @property
    def denied(self) -> Targets:
        return Targets(["0.0.0.0/0"] if self.internet is False else self.deny)

    def shown(self, *, read_only: bool) -> "Policy":
        """People write credentials into headers and a proxy's user name. A reader sees neither."""
        rules = {h: {} if read_only else placeholders.showable(e) for h, e in self.rules.items()}
        proxy = structs.replace(self.proxy, username="") if self.proxy and read_only else self.proxy
        return structs.replace(self, rules=rules, proxy=proxy)


class OperatorRules(Struct, frozen=True):
    private_allow: tuple[str, ...] = ()
    ceiling: tuple[str, ...] = ()  # No sandbox may reach anything else. Empty means no limit.
    tls_exempt: tuple[str, ...] = ()
    http_proxy: str | None = None
    max_connections: int = 1024

    @classmethod
    def of(cls, settings: Settings) -> "OperatorRules":
        return cls(
            settings.egress_private_allow,
            settings.egress_ceiling,
            settings.egress_tls_exempt,
            settings.egress_proxy,
            settings.egress_max_connections,
        )


def of(sandbox: Sandbox) -> Policy:
    return convert(sandbox.attachments[ATTACHMENT], Policy)


def summary(policy: Policy) -> dict[str, tuple[str, ...]]:
    deny = ("0.0.0.0/0",) if policy.internet is False else policy.deny
    return {"allow": policy.allow[:MAX_SUMMARISED], "deny": deny[:MAX_SUMMARISED]}


def check(policy: Policy) -> None:
    """Refuses a policy that is malformed, or that would not do what its author must have meant."""
    if max(len(policy.allow), len(policy.deny)) > MAX_ENTRIES:
        raise InvalidRequest(f"the allow and deny lists may have {MAX_ENTRIES} entries each")
    allowed = _parsed("the allow list", lambda: Targets(policy.allow))
    if _parsed("the deny list", lambda: Targets(policy.deny)).names:
        raise InvalidRequest("the deny list takes addresses and CIDR ranges only, not names")
    if allowed.names and not policy.denied.is_everything:
        raise InvalidRequest(
            "an allow list with names blocks nothing by itself: also deny ALL_TRAFFIC (0.0.0.0/0)"
        )
    if len(policy.dns_servers or ()) > MAX_DNS_SERVERS:
        raise InvalidRequest(f"there may be {MAX_DNS_SERVERS} DNS servers at most")
    _parsed("the DNS servers", lambda: list(map(ipaddress.IPv4Address, policy.dns_servers or ())))
    if len(policy.rules) > MAX_RULE_HOSTS:
        raise InvalidRequest(f"rules may name {MAX_RULE_HOSTS} hosts at most")
    _parsed("the rules", lambda: list(map(name_pattern, policy.rules)))
    for host, headers in policy.rules.items():
        _check_headers(host, headers)
    if policy.proxy:
        _check_proxy(policy.proxy)


def _check_headers(host: str, headers: dict[str, str]) -> None:
    if len(headers) > MAX_RULE_HEADERS:
        raise InvalidRequest(f"the rule for {host} may set {MAX_RULE_HEADERS} headers at most")
    if sum(map(placeholders.count, headers.values())) > MAX_RULE_SECRETS:
        raise InvalidRequest(
            f"the rule for {host} may have {MAX_RULE_SECRETS} placeholders at most"
        )
    for name, value in headers.items():
        what = f"header {name[:100]!r} in the rule for {host}"
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _STRUCTURAL:
            raise InvalidRequest(f"{what} is not one that a rule can set")
        if len(value) > MAX_HEADER_VALUE or not placeholders.fits_in_header(value):
            raise InvalidRequest(
                f"{what} must be one line of {MAX_HEADER_VALUE} characters or less"
            )
        if placeholders.has_unknown(value):
            raise InvalidRequest(f"{what} has a placeholder that is not a secret's or a token's")


def _check_proxy(proxy: SocksProxy) -> None:
    _parsed("the proxy's address", lambda: proxy.host_and_port)
    if max(len(proxy.username.encode()), len(proxy.password.encode()), len(proxy.address)) > 255:
        raise InvalidRequest("the proxy's address, username and password may have 255 bytes each")
    if proxy.password and not proxy.username:
        raise InvalidRequest("the proxy has a password but no username")
    if proxy.server_name:
        _parsed("the proxy's server name", lambda: Targets([proxy.server_name]))
    if len(proxy.ca_certificate) > 8192:
        raise InvalidRequest("the proxy's CA certificates may have 8192 bytes at most")
    if proxy.ca_certificate:
        _parsed("the proxy's CA certificates", proxy.tls_context)


def _parsed(what: str, parse: Callable[[], T]) -> T:
    try:
        return parse()
    except (ValueError, TypeError, ssl.SSLError) as error:
        raise InvalidRequest(f"cannot use {what}: {error!s:.400}") from None
