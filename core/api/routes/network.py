"""A sandbox's network policy, as it is set and shown."""

from typing import Annotated

from msgspec import Meta, structs

from core.attachments.egress.policy import Policy, SocksProxy
from core.model.errors import InvalidRequest
from core.model.sandbox import Ingress
from core.web.routing import Strict

_Headers = Annotated[
    dict[str, dict[str, str]],
    Meta(description="By host: the headers to set. A value may have a secret's placeholder."),
]


class Proxy(Strict, omit_defaults=True):
    """A SOCKS5 proxy. Its password and CA are never shown."""

    address: str
    username: str = ""
    password: str = ""
    tls: bool = False
    server_name: str = ""
    ca_certificate: str = ""


class Network(Strict):
    """Rules for outgoing traffic. `allow` beats `deny`, and what neither matches is allowed."""

    internet: Annotated[bool, Meta(description="False denies all that is not allowed.")] = True
    allow: Annotated[tuple[str, ...], Meta(description="Names, wildcards and ranges.")] = ()
    deny: Annotated[tuple[str, ...], Meta(description="Addresses and ranges.")] = ()
    dns_servers: tuple[str, ...] | None = None
    headers: _Headers = {}
    proxy: Proxy | None = None

    @classmethod
    def of(cls, policy: Policy) -> "Network":
        its = policy.proxy
        proxy = Proxy(its.address, its.username, "", its.tls, its.server_name) if its else None
        internet = policy.internet is not False
        return cls(internet, policy.allow, policy.deny, policy.dns_servers, policy.rules, proxy)

    def for_engine(self) -> Policy:
        rules = {
            host.lower().removesuffix("."): {
                name: value.strip(" \t") for name, value in each.items()
            }
            for host, each in self.headers.items()
        }
        repeats = any(len(set(map(str.lower, each))) < len(each) for each in rules.values())
        if repeats or len(rules) < len(self.headers):
            raise InvalidRequest("headers names a host twice, or one of a host's headers")
        proxy = SocksProxy(**structs.asdict(self.proxy)) if self.proxy else None
        if proxy and (proxy.server_name or proxy.ca_certificate) and not proxy.tls:
            raise InvalidRequest("the proxy has settings for TLS, but tls is not true")
        return Policy(self.internet, self.allow, self.deny, self.dns_servers, rules, proxy)


class Ports(Strict):
    """Settings for incoming traffic."""

    public: Annotated[bool, Meta(description="If false, the traffic token is needed.")] = True
    loopback: Annotated[bool, Meta(description="Whether services on 127.0.0.1 are served.")] = True
    host_mask: Annotated[str | None, Meta(description="The Host that a service sees.")] = None
    https_ports: tuple[Annotated[int, Meta(ge=1, le=65535)], ...] = ()

    @classmethod
    def of(cls, ingress: Ingress) -> "Ports":
        return cls(**structs.asdict(ingress))

    def for_engine(self) -> Ingress:
        return Ingress(**structs.asdict(self))
