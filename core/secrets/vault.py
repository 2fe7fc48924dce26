"""Encrypts a secret's value under its owner's data key.

The first release's format has no `key_id`. It is the number of a key, a nonce, and AES-GCM text
that is bound to the secret's id.
"""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from core.model.errors import HostError
from core.teams.keyring import Keyring, Purpose

_OLD_KEY = (1).to_bytes(4)


async def seal(keyring: Keyring, owner: str, secret_id: str, value: str) -> dict[str, object]:
    """Returns the two columns to write."""
    if not keyring.has_old_node:
        return (await keyring.seal(owner, value.encode()))._asdict()
    key, nonce = AESGCM(keyring.current(Purpose.OLD_SECRETS)), os.urandom(12)
    text = key.encrypt(nonce, value.encode(), secret_id.encode())
    return {"key_id": None, "sealed": _OLD_KEY + nonce + text}


async def unseal(keyring: Keyring, secret_id: str, key_id: str | None, sealed: bytes) -> str:
    if key_id:
        return (await keyring.open(key_id, sealed)).decode()
    try:
        key = AESGCM(keyring.current(Purpose.OLD_SECRETS))
        return key.decrypt(sealed[4:16], sealed[16:], secret_id.encode()).decode()
    except InvalidTag:
        raise HostError("a secret does not open with this server's secret-keys file") from None
