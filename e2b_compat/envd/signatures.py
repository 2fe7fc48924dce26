"""Signed URLs for /files. They name no sandbox, so it is found from the signature."""

import base64
import hashlib
import hmac
import time
from collections.abc import Mapping

from starlette.requests import Request

from core.model.errors import Unauthorized
from core.web.http import parse_integer


def is_signed(request: Request) -> bool:
    return request.scope["path"] == "/files" and "signature" in request.query_params


def signer_of(request: Request, tokens: Mapping[str, str]) -> str:
    operation = "write" if request.method == "POST" else "read"
    return signer(request.query_params, operation, tokens, time.time())


def signer(query: Mapping[str, str], operation: str, tokens: Mapping[str, str], now: float) -> str:
    """Returns the id of the sandbox, among `tokens`, whose token signed this `read` or `write`."""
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
    for sandbox_id, token in tokens.items():
        digest = prefix.copy()
        digest.update(f"{token}{suffix}".encode())
        if hmac.compare_digest(given, b"v1_" + base64.b64encode(digest.digest()).rstrip(b"=")):
            if expiry is not None and expiry < now:
                raise Unauthorized("signature is already expired")
            return sandbox_id
    raise Unauthorized("invalid signature, or its sandbox is no longer running")
