"""Sandboxes' tokens. Each derives from a server key and the id, so none is stored."""

import hmac
from collections.abc import Mapping
from typing import NamedTuple


class Tokens(NamedTuple):
    access: str  # For commands and files.
    traffic: str  # For the sandbox's ports, if they are not public.

    def __repr__(self) -> str:
        return "Tokens(...)"


class TokenKeys:
    def __init__(self, keys: Mapping[int, bytes]) -> None:
        self._keys = keys
        self.current = max(self._keys)

    def tokens(self, key: int, sandbox_id: str) -> Tokens:
        messages = (f"{purpose}:{sandbox_id}".encode() for purpose in Tokens._fields)
        return Tokens(*(hmac.digest(self._keys[key], text, "sha256").hex() for text in messages))

    def derive(self, use: str) -> str:
        """From the first key, so that it stays the same."""
        return hmac.digest(self._keys[min(self._keys)], f"key:{use}".encode(), "sha256").hex()

    def sign_upload(self, grant: str) -> str:
        return hmac.digest(self._keys[self.current], f"upload:{grant}".encode(), "sha256").hex()


def matches(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(), token.encode())
