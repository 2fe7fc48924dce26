"""Finds the sandbox of a request that does not name one, from its token or its URL's signature."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping

from starlette.requests import Request

from core.model import tokens
from core.model.errors import Unauthorized, Unavailable
from core.teams import budget
from core.teams.credentials import Credentials
from core.web.http import parse_integer, while_connected

Owned = tuple[str, str]  # A sandbox's id, and its team's.
Everyone = Callable[[], Awaitable[Iterable[Owned]]]
Found = tuple[str, str]  # A sandbox's id, and one of its tokens.

_TRIES_PER_STEP = 50


def is_signed(request: Request) -> bool:
    return request.scope["path"] == "/files" and "signature" in request.query_params


async def holder_of(request: Request, credentials: Credentials, everyone: Everyone) -> str | None:
    if not credentials.may_be_shared(token := request.headers["x-access-token"]):
        return tokens.sandbox_in(token)
    async with _candidates(request, everyone) as candidates:
        known = credentials.access_tokens(candidates)
        found = await _search(known, lambda each: tokens.matches(token, each))
    return found[0] if found else None


async def signer_of(request: Request, credentials: Credentials, among: Owned | Everyone) -> Found:
    async def search() -> Found:
        operation = "write" if request.method == "POST" else "read"
        async with _candidates(request, among) as candidates:
            known = credentials.access_tokens(candidates)
            return await signer(request.query_params, operation, known, time.time())

    with contextlib.suppress(Unauthorized):
        return await search()
    with contextlib.suppress(Unavailable):
        await credentials.catch_up()  # The URL may be from a key that was made just now.
    return await search()


async def signer(
    query: Mapping[str, str], operation: str, known: Iterable[Found], now: float
) -> Found:
    """Returns the sandbox and token, among those `known`, that signed this `read` or `write`."""
    # Base64's "+", where it was not escaped, arrives as a space.
    given = query.get("signature", "").replace(" ", "+").encode()
    expiry, suffix = None, ""
    if text := query.get("signature_expiration"):
        expiry = parse_integer(text, "signature_expiration", -(2**63), 2**63 - 1)
        suffix = f":{expiry}"
    username = query.get("username", "")
    # Otherwise a URL to read "a:write:" could be split anew into one to write "a".
    if ":" in username:
        raise Unauthorized("invalid username")
    prefix = hashlib.sha256(f"{query.get('path', '')}:{operation}:{username}:".encode())

    def has_signed(token: str) -> bool:
        (digest := prefix.copy()).update(f"{token}{suffix}".encode())
        return hmac.compare_digest(given, b"v1_" + base64.b64encode(digest.digest()).rstrip(b"="))

    if not (found := await _search(known, has_signed)):
        raise Unauthorized("invalid signature")
    if expiry is not None and expiry < now:
        raise Unauthorized("signature is already expired")
    return found


@contextlib.asynccontextmanager
async def _candidates(request: Request, among: Owned | Everyone) -> AsyncIterator[Iterable[Owned]]:
    """A list of all sandboxes is large, so few requests have one at once."""
    if not callable(among):
        yield [among]
        return
    async with while_connected(request):
        with await budget.searches.wait():
            yield await among()


async def _search(known: Iterable[Found], fits: Callable[[str], bool]) -> Found | None:
    """Anyone can ask for this, so it goes in small steps, between which the teams get theirs."""
    for count, (sandbox_id, token) in enumerate(known, start=1):
        if fits(token):
            return sandbox_id, token
        if count % _TRIES_PER_STEP == 0:
            await asyncio.sleep(0)
    return None
