"""Encrypts a value as the key's number, a nonce, and AES-GCM text bound to the secret's id."""

import os
from collections.abc import Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from core.model.errors import HostError


class Vault:
    def __init__(self, keys: Mapping[int, bytes]) -> None:
        self._keys = {number: AESGCM(key) for number, key in keys.items()}

    def seal(self, value: str, secret_id: str) -> bytes:
        number, nonce = max(self._keys), os.urandom(12)
        sealed = self._keys[number].encrypt(nonce, value.encode(), secret_id.encode())
        return number.to_bytes(4) + nonce + sealed

    def open(self, sealed: bytes, secret_id: str) -> str:
        try:
            key = self._keys[int.from_bytes(sealed[:4])]
            return key.decrypt(sealed[4:16], sealed[16:], secret_id.encode()).decode()
        except (KeyError, InvalidTag):
            raise HostError("a secret does not open with this server's secret-keys file") from None
