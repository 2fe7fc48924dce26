"""Sandboxes' tokens. None is stored: each is signed with one of the server's token keys.

A token names its sandbox, the API key that it was given to, and the number of its token key. So it
leads straight to its sandbox, and it stops working when that API key does.
"""

import hmac
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

Use = Literal["access", "traffic", "upload", "volume"]

SHARED = "shared"  # Stands for the API key in a token of the first release, which names nothing.
SHARED_PATTERN = re.compile(r"[0-9a-f]{64}")
PATTERN = re.compile(r"i[a-z0-9]{20}-[a-z]{1,8}_[0-9a-f]{12}-[0-9]{1,9}-[0-9a-f]{40}")


class Tokens(NamedTuple):
    access: str  # For commands and files.
    traffic: str  # For the sandbox's ports, if they are not public.

    def __repr__(self) -> str:
        return "Tokens(...)"


class Grant(NamedTuple):
    """To whom a token was given, and which token key signed it."""

    key_id: str
    number: int


class TokenKeys:
    def __init__(self, keys: Mapping[int, bytes]) -> None:
        self.keys, self.current = keys, max(keys)

    def sign(self, use: Use, subject: str, grant: Grant) -> str:
        """The subject is a sandbox's or a volume's id, or what an upload link allows."""
        key = self.keys[grant.number]
        if grant.key_id == SHARED:
            return hmac.digest(key, f"{use}:{subject}".encode(), "sha256").hex()
        claim = f"{grant.key_id}-{grant.number}"
        signature = hmac.digest(key, f"{use} {subject} {claim}".encode(), "sha256").hex()[:40]
        return f"{use if use == 'upload' else subject}-{claim}-{signature}"

    def is_signed(self, use: Use, subject: str, token: str) -> bool:
        grant = grant_in(token)
        return grant.number in self.keys and matches(token, self.sign(use, subject, grant))


def grant_in(token: str) -> Grant:
    """What a token claims, which is true only if its signature is."""
    match token.rsplit("-", 3):
        case [_, key_id, number, _] if re.fullmatch("[0-9]{1,9}", number):
            return Grant(key_id, int(number))
    return Grant(SHARED, 1)


def sandbox_in(token: str) -> str | None:
    return token.partition("-")[0] if PATTERN.fullmatch(token) else None


def matches(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(), token.encode())
