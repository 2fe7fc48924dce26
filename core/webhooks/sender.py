"""Makes one request to a webhook's URL.

A team chooses the URL, so it may lead only where the operator lets that team's sandboxes go. Its
name is resolved once for each request, and the addresses that were checked are the ones dialled.
Redirects are not followed.
"""

import asyncio
import base64
import contextlib
import enum
import ipaddress
import re
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from core.attachments.egress.judge import Judge
from core.attachments.egress.policy import OperatorRules, Policy
from core.host.shares import Threads
from core.model.errors import InvalidRequest
from core.model.hostnames import Address, host_name
from core.network import addresses, http1, http_proxy
from core.network.messages import End, Request, Response, in_lower_case
from core.network.streams import SocketStream, Stream, TlsStream

TIMEOUT = 10
MAX_URL = 2048
MAX_KEPT = 1024  # Bytes of an answer's headers, and of its body.

_DIAL_SECONDS = 3  # For an address that is not the name's last.
_RESOLVER_THREADS = 16
_BAD_URL = f"a webhook's URL must be http:// or https://, in at most {MAX_URL} ASCII characters"


class Failure(enum.StrEnum):
    STATUS = "status"  # The answer's was not 2xx.
    DNS = "dns"
    REFUSED = "refused"  # By the operator's rules.
    TIMEOUT = "timeout"
    CONNECTION = "connection"


class Outcome(msgspec.Struct):
    failure: Failure | None = None
    message: str | None = None  # Why there is no answer.
    status: int | None = None
    headers: dict[str, str] | None = None
    body: str | None = None


class _Unsent(Exception):
    def __init__(self, failure: Failure, message: str) -> None:
        super().__init__(message)
        self.failure = failure


class _Url(NamedTuple):
    has_tls: bool
    host: str
    port: int
    target: str
    headers: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "_Url":
        try:
            url = urlsplit(text)
            host = host_name(url.hostname or "") or str(ipaddress.ip_address(url.hostname or ""))
            port = url.port or (443 if url.scheme == "https" else 80)
        except ValueError:
            raise InvalidRequest(_BAD_URL) from None
        if len(text) > MAX_URL or not re.fullmatch(r"https?://[!-~]+", text) or "%" in host:
            raise InvalidRequest(_BAD_URL)
        headers = {"host": url.netloc.rpartition("@")[2]}
        if url.username:
            login = unquote(f"{url.username}:{url.password or ''}").encode()
            headers["authorization"] = f"Basic {base64.b64encode(login).decode()}"
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        return cls(url.scheme == "https", host, port, target, headers)


class Sender:
    def __init__(self, rules: OperatorRules) -> None:
        """This blocks, to read the host's trust store."""
        self._judge, self._proxy = Judge(Policy(), rules), rules.http_proxy
        self._tls = ssl.create_default_context()
        self._resolver = Threads(_RESOLVER_THREADS, "resolver")

    async def check(self, url: str) -> None:
        """Refuses a URL that cannot work. A name that does not resolve may yet come to."""
        host = _Url.parse(url).host
        try:
            async with asyncio.timeout(TIMEOUT):
                await self._allowed_addresses(host)
        except TimeoutError:
            pass
        except _Unsent as error:
            if error.failure is Failure.REFUSED:
                raise InvalidRequest(f"a webhook cannot use that URL: {error}") from None

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Outcome:
        """A failure is returned, and not raised."""
        parsed, outcome = _Url.parse(url), Outcome()
        all_headers = {**parsed.headers, **headers, "content-length": str(len(body))}
        fields = [(name.encode(), value.encode()) for name, value in all_headers.items()]
        try:
            async with asyncio.timeout(TIMEOUT), self._connected(parsed) as stream:
                receiver = http1.Client(stream)
                await receiver.send(Request(b"POST", parsed.target.encode(), fields), body, End())
                await _read_answer(receiver, outcome)
        except _Unsent as error:
            return Outcome(error.failure, str(error))
        except OSError as error:
            if outcome.status is None:  # Once there is a status, the rest changes nothing.
                if isinstance(error, TimeoutError):
                    return Outcome(Failure.TIMEOUT, f"there was no answer in {TIMEOUT} s")
                return Outcome(Failure.CONNECTION, str(error)[:300])
        return outcome

    @contextlib.asynccontextmanager
    async def _connected(self, url: _Url) -> AsyncIterator[Stream]:
        *earlier, last = await self._allowed_addresses(url.host)
        for address in earlier:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_DIAL_SECONDS):
                    tcp = await self._reach(url, address)
                break
        else:
            tcp = await self._reach(url, last)
        with contextlib.closing(tcp):
            yield await TlsStream.over(tcp, self._tls, url.host) if url.has_tls else tcp

    async def _reach(self, url: _Url, address: Address) -> SocketStream:
        is_direct = not self._proxy or self._judge.is_mirror(host_name(url.host), address)
        proxy = urlsplit(self._proxy or "")
        peer = address if is_direct else (await self._resolve(proxy.hostname or ""))[0]
        tcp = SocketStream(socket.socket(socket.AF_INET if peer.version == 4 else socket.AF_INET6))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(tcp.close)
            await tcp.connect((str(peer), url.port if is_direct else proxy.port or 80))
            if not is_direct:
                await http_proxy.tunnel(tcp, proxy, address, url.port)
            on_failure.pop_all()
        return tcp

    async def _allowed_addresses(self, host: str) -> list[Address]:
        if (name := host_name(host)) and not self._judge.is_under_ceiling(name):
            raise _Unsent(Failure.REFUSED, "its host is not in the operator's --egress-ceiling")
        verdicts = {
            each: self._judge.within_bounds(name, each, is_own=addresses.is_own(each))
            for each in await self._resolve(host)
        }
        if allowed := [address for address, verdict in verdicts.items() if verdict.allowed]:
            return allowed
        rule = next(iter(verdicts.values())).rule
        advice = ". The operator can open it with --egress-private-allow" * rule.startswith(
            "closed"
        )
        raise _Unsent(Failure.REFUSED, f"sandboxes may not reach its address ({rule}){advice}")

    async def _resolve(self, host: str) -> list[Address]:
        with contextlib.suppress(ValueError):
            return [ipaddress.ip_address(host)]
        try:
            found = await self._resolver.run(lambda: addresses.of_name(host))
        except OSError as error:
            raise _Unsent(Failure.DNS, f"the resolver failed: {error.strerror}") from None
        if not found:
            raise _Unsent(Failure.DNS, f"{host} does not resolve")
        return found


async def _read_answer(receiver: http1.Client, outcome: Outcome) -> None:
    """Fills `outcome` in as the answer arrives, so that a timeout keeps what has come."""
    while not isinstance(head := await receiver.receive(), Response) or head.is_interim:
        pass
    outcome.status, outcome.headers = head.status, {}
    outcome.failure = None if 200 <= head.status < 300 else Failure.STATUS
    room, body = MAX_KEPT, b""
    for name, value in in_lower_case(head.headers):
        if (room := room - len(name) - len(value)) >= 0:
            outcome.headers[name.decode("latin-1")] = value.decode("latin-1")
    while len(body) < MAX_KEPT and isinstance(part := await receiver.receive(), bytes):
        body += part
        outcome.body = body[:MAX_KEPT].decode(errors="replace")
