"""The server under test: its addresses and its key."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from conformance.runner.errors import CannotRun
from conformance.runner.text import line


@dataclass(frozen=True)
class Target:
    """Without `sandbox_url` or `domain`, `preflight.check` works out how to reach sandboxes."""

    url: str
    api_key: str = field(repr=False)
    sandbox_url: str | None = None
    """One address that serves every sandbox. Headers identify the sandbox."""
    domain: str | None = None
    """Without `sandbox_url`, a sandbox is at `https://{port}-{id}.{domain}`."""

    @classmethod
    def from_options(
        cls,
        url: str,
        environ: Mapping[str, str],
        sandbox_url: str | None = None,
        domain: str | None = None,
    ) -> Self:
        """Parses addresses as people type them. Only the API key is taken from `environ`."""
        return cls(
            url=_address(url, "--url"),
            api_key=_key(environ),
            sandbox_url=None if sandbox_url is None else _address(sandbox_url, "--sandbox-url"),
            domain=None if domain is None else _domain(domain),
        )

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> Self:
        return cls(
            url=variables["E2B_API_URL"],
            api_key=variables["E2B_API_KEY"],
            sandbox_url=variables.get("E2B_SANDBOX_URL"),
            domain=variables.get("E2B_DOMAIN"),
        )

    @property
    def is_local(self) -> bool:
        return _is_loopback(urlsplit(self.url).hostname or "")

    @property
    def sandbox_domain(self) -> str:
        """The domain that the SDK uses when the server's response names none."""
        return self.domain or urlsplit(self.url).netloc.removeprefix("api.")

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The environment for an SDK process. It sets every URL, or the SDK would call E2B."""

        def misleads(name: str) -> bool:
            return name.startswith("E2B_") or (self.is_local and name.endswith("_PROXY"))

        return {
            **{name: value for name, value in inherited.items() if not misleads(name.upper())},
            "E2B_API_KEY": self.api_key,
            "E2B_API_URL": self.url,
            "E2B_VOLUME_API_URL": self.url,
            "E2B_DOMAIN": self.sandbox_domain,
            **({"E2B_SANDBOX_URL": self.sandbox_url} if self.sandbox_url else {}),
        }


def _key(environ: Mapping[str, str]) -> str:
    key = environ.get("E2B_API_KEY", "").strip()
    if not key:
        raise CannotRun("Set E2B_API_KEY to a key of the server under test.")
    if not re.fullmatch(r"[!-~]+", key):
        raise CannotRun("E2B_API_KEY holds a space or a character that no key has. Copy it again.")
    return key


def _address(typed: str, flag: str) -> str:
    typed = typed.strip()
    if re.search(r"[@?#]", typed):  # Do not echo the URL, which may hold a password.
        raise CannotRun(f"{flag} takes no user, query or fragment. The key goes in E2B_API_KEY.")
    advice = f"{flag} cannot be '{line(typed)}'. Write it like https://sandboxes.example.com:7700"
    try:
        parts = urlsplit(typed if "://" in typed else f"//{typed}")
        host = (parts.hostname or "").encode("idna").decode()
        port = "" if parts.port is None else f":{parts.port}"
    except ValueError:
        raise CannotRun(advice) from None
    # Plain HTTP is never guessed for another machine: the key would cross the network unprotected.
    scheme = parts.scheme or ("http" if _is_loopback(host) else "https")
    is_spelled_well = re.fullmatch(r"[\w.:-]+", host) and re.fullmatch(r"[!-~]*", parts.path)
    is_half_a_scheme = host in ("http", "https")  # As in http:/host or http//host.
    if scheme not in ("http", "https") or is_half_a_scheme or not is_spelled_well:
        raise CannotRun(advice)
    return f"{scheme}://{f'[{host}]' if ':' in host else host}{port}{parts.path.rstrip('/')}"


def _domain(typed: str) -> str:
    return urlsplit(_address(typed.replace("*.", "", 1), "--domain")).netloc


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
