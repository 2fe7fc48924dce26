"""Converts between E2B's network object and the engine's egress policy and ingress settings."""

from typing import Annotated

from msgspec import Meta, field

from core.attachments.egress.policy import Policy, SocksProxy
from core.model.errors import InvalidRequest
from core.model.sandbox import Ingress
from e2b_compat.bodies import Message, present


class Strict(Message, forbid_unknown_fields=True):
    """An option that a newer SDK adds here must be refused, never dropped."""


class Transform(Strict):
    headers: dict[str, str] | None = None


class Rule(Strict):
    transform: Transform | None = None


class ProxyTls(Strict):
    enabled: bool = False
    server_name: str | None = None
    ca_cert: str | None = None


class EgressProxy(Strict):
    address: str
    username: str | None = None
    password: str | None = None
    tls: ProxyTls | None = None

    def for_engine(self) -> SocksProxy:
        tls = self.tls or ProxyTls()
        if (tls.server_name or tls.ca_cert) and not tls.enabled:
            raise InvalidRequest("egressProxy.tls has settings, but is not enabled")
        credentials = self.username or "", self.password or ""
        return SocksProxy(
            self.address, *credentials, tls.enabled, tls.server_name or "", tls.ca_cert or ""
        )


class Egress(Strict):
    allow_out: tuple[str, ...] | None = None
    deny_out: tuple[str, ...] | None = None
    dns_servers: tuple[str, ...] | None = None
    rules: dict[str, list[Rule] | None] | None = None
    egress_proxy: EgressProxy | None = None

    def policy(self, internet: bool | None) -> Policy:
        rules: dict[str, dict[str, str]] = {}
        for host, listed in (self.rules or {}).items():
            headers = rules.setdefault(host.lower().removesuffix("."), {})
            for transform in filter(None, (rule.transform for rule in listed or ())):
                for name, value in (transform.headers or {}).items():
                    if name.lower() in map(str.lower, headers) or len(headers) > 100:
                        raise InvalidRequest(
                            f"the rules for {host[:300]!r} repeat a header, or set too many"
                        )
                    headers[name] = value.strip(" \t")
        proxy = self.egress_proxy.for_engine() if self.egress_proxy else None
        return Policy(
            internet, self.allow_out or (), self.deny_out or (), self.dns_servers, rules, proxy
        )


class Update(Egress):
    allow_internet_access: bool | None = field(default=None, name="allow_internet_access")


class Network(Egress):
    allow_public_traffic: bool | None = None
    expose_localhost_ports: bool | None = None
    mask_request_host: str | None = None
    https_ports: tuple[Annotated[int, Meta(ge=1, le=65535)], ...] | None = None

    def names_egress(self) -> bool:
        return any(getattr(self, name) is not None for name in Egress.__struct_fields__)

    def names_ingress(self) -> bool:
        own = set(self.__struct_fields__) - set(Egress.__struct_fields__)
        return any(getattr(self, name) is not None for name in own)

    def ingress(self) -> Ingress:
        return Ingress(
            public=self.allow_public_traffic is not False,
            loopback=self.expose_localhost_ports is not False,
            host_mask=self.mask_request_host or None,
            https_ports=self.https_ports or (),
        )


def render(policy: Policy, ingress: Ingress) -> dict[str, object]:
    """Takes what `Policy.shown` gives, and also leaves out the proxy's password and CA."""
    rules = {host: [{"transform": {"headers": each}}] for host, each in policy.rules.items()}
    return present(
        allowOut=policy.allow or None,
        denyOut=policy.deny or None,
        dnsServers=policy.dns_servers,
        rules=rules or None,
        egressProxy=_proxy(policy.proxy) if policy.proxy else None,
        allowPublicTraffic=ingress.public,
        exposeLocalhostPorts=ingress.loopback,
        maskRequestHost=ingress.host_mask,
        httpsPorts=ingress.https_ports or None,
    )


def _proxy(proxy: SocksProxy) -> dict[str, object]:
    tls = present(enabled=True, serverName=proxy.server_name or None) if proxy.tls else None
    return present(address=proxy.address, username=proxy.username or None, tls=tls)
