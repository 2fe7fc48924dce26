"""Checks a server before the run, to report a wrong address or key within seconds.

This module makes its own HTTP requests, because the SDK retries and then hides the cause. It checks
as little as possible, so that a server that answers wrongly still gets a report.
"""

import contextlib
import json
import socket
import ssl
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from e2b.sandbox_domains import SUPPORTED_SANDBOX_DOMAINS

from conformance.runner.errors import CannotRun
from conformance.runner.target import Target
from conformance.runner.text import line, without_credentials
from conformance.waiting import PATIENCE

_API_SECONDS, _SANDBOX_SECONDS = 5, 10
_BODY_LIMIT = 1 << 20
_ENVD_PORT = 49983


def check(target: Target) -> Target:
    """Creates, calls and kills one sandbox. Returns the target with the routing that worked."""
    check_api(target)
    faults = []
    with _trial_sandbox(target) as sandbox:
        for way in _ways_to_sandboxes(target):
            try:
                _call_sandbox(way, sandbox)
            except CannotRun as fault:
                faults.append(f"  {fault}\n")
            else:
                return way
    raise CannotRun(
        f"The API at {target.url} works, but its sandboxes cannot be reached.\n{''.join(faults)}"
        "Give the address that serves every sandbox with --sandbox-url, "
        "or the domain of their {port}-{id} names with --domain."
    )


def check_api(target: Target) -> None:
    reply = _call_api(target, "GET", "/v2/sandboxes?limit=1")
    if reply.status in (401, 403):
        raise CannotRun(
            f"{target.url} refused the key ({reply}). Set E2B_API_KEY to a key of this server."
        )
    if reply.status == 429 or reply.status >= 500:
        raise CannotRun(f"{target.url} cannot serve now ({reply}). Look at the server's log.")
    if reply.status != 200 or not isinstance(reply.json, list):
        raise CannotRun(
            f"{target.url} is not an E2B API: GET /v2/sandboxes gave no list ({reply}). "
            "Give the address that your programs have in E2B_API_URL."
        )


@dataclass(frozen=True)
class _Reply:
    status: int
    json: Any
    excerpt: str

    def __str__(self) -> str:
        return f"{self.status} {self.excerpt}".strip()


@contextlib.contextmanager
def _trial_sandbox(target: Target) -> Iterator[dict[str, Any]]:
    # If the response is lost, the sandbox still ends at its timeout.
    order = {"templateID": "base", "timeout": 60, "metadata": {"conformance": uuid.uuid4().hex}}
    reply = _call_api(target, "POST", "/v2/sandboxes", order, seconds=PATIENCE)
    if not (isinstance(reply.json, dict) and isinstance(reply.json.get("sandboxID"), str)):
        raise CannotRun(
            f"{target.url} took the key, but made no sandbox from the template 'base' ({reply}). "
            "The suite needs that template, and room for a few sandboxes."
        )
    try:
        yield reply.json
    finally:
        _call_api(target, "DELETE", f"/sandboxes/{quote(reply.json['sandboxID'])}", seconds=60)


def _ways_to_sandboxes(target: Target) -> list[Target]:
    if target.sandbox_url or target.domain:
        return [target]
    by_headers = replace(target, sandbox_url=target.url)
    is_laid_out_like_e2b = urlsplit(target.url).netloc.startswith("api.")
    return [target, by_headers] if is_laid_out_like_e2b else [by_headers, target]


def _call_sandbox(target: Target, sandbox: dict[str, Any]) -> None:
    url = target.sandbox_url or _url_by_name(target, sandbox)
    headers = {
        "E2b-Sandbox-Id": quote(sandbox["sandboxID"]),
        "E2b-Sandbox-Port": str(_ENVD_PORT),
        "Connect-Protocol-Version": "1",
    }
    if token := sandbox.get("envdAccessToken"):
        headers["X-Access-Token"] = str(token)
    reply = _call(target, "POST", url, "/process.Process/List", headers, {}, _SANDBOX_SECONDS)
    if reply.status != 200 or not isinstance(reply.json, dict):
        raise CannotRun(f"{line(url)} did not list the sandbox's processes ({reply}).")


def _url_by_name(target: Target, sandbox: dict[str, Any]) -> str:
    """Builds the URL as the SDK does: a domain in the server's response overrides the target's."""
    domain = str(sandbox.get("domain") or target.sandbox_domain)
    if _is_e2bs(domain) and not _is_e2bs(urlsplit(target.url).netloc):
        raise CannotRun(f"Their domain is given as {line(domain)}, which is E2B's own: not tried.")
    return f"https://{_ENVD_PORT}-{sandbox['sandboxID']}.{domain}"


def _is_e2bs(domain: str) -> bool:
    host = domain.partition(":")[0].lower().rstrip(".")
    return any(f".{host}".endswith(f".{theirs}") for theirs in SUPPORTED_SANDBOX_DOMAINS)


def _call_api(
    target: Target, method: str, path: str, body: object = None, seconds: int = _API_SECONDS
) -> _Reply:
    return _call(target, method, target.url, path, {"X-API-Key": target.api_key}, body, seconds)


def _call(
    target: Target,
    method: str,
    url: str,
    path: str,
    headers: dict[str, str],
    body: object,
    seconds: int,
) -> _Reply:
    def fit(text: str) -> str:
        return line(without_credentials(text, target.api_key), 400)

    deadline, content = time.monotonic() + seconds, b""
    try:
        with (
            # An explicit transport makes httpx ignore the proxy variables for a server on loopback.
            httpx.Client(transport=httpx.HTTPTransport() if target.is_local else None) as client,
            client.stream(method, url + path, headers=headers, json=body, timeout=seconds) as reply,
        ):
            for chunk in reply.iter_bytes():
                content += chunk
                if len(content) > _BODY_LIMIT:
                    break
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("The reply is trickling in.")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        raise CannotRun(fit(_explain(error, url, seconds))) from None
    text = content.decode(errors="replace")
    if reply.has_redirect_location:
        text = f"redirect to {reply.headers['Location']}"
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError):
        parsed = None
    return _Reply(reply.status_code, parsed, line(fit(text)))


def _explain(error: Exception, url: str, seconds: int) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    match cause:
        case socket.gaierror():
            return f"DNS has no address for {url}. Check the name."
        case ConnectionRefusedError():
            return f"{url} refused the connection. Check the port, and that the server is running."
        case ssl.SSLCertVerificationError():
            return (
                f"The TLS certificate of {url} is not trusted: {cause.verify_message}. "
                "For a private CA, set SSL_CERT_FILE to its bundle."
            )
        case ssl.SSLError():
            return f"TLS with {url} failed ({cause.reason}). If it serves plain HTTP, write http://"
    match error:
        case httpx.TimeoutException():
            return f"{url} was silent for {seconds} s. Check the address, and any firewall."
        case httpx.RemoteProtocolError() | httpx.ReadError():
            return f"{url} did not answer in HTTP ({error}). Check the port, and http or https."
    return f"Cannot reach {url}: {error}"
