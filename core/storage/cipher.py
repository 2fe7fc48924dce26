"""Encrypts values and streams, in the Cobblestone-256 format of the `cryptography` library.

The format is C2SP's chunked encryption with AES-256-GCM. Damaged or shortened input raises
`InvalidTag`, and so does the wrong key.
"""

import io
from typing import IO, Any

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor

_CONTEXT = b"SPACE"
_PIECE = 2**20


def new_key() -> bytes:
    return Cobblestone256Encryptor.generate_key()


def encrypt(key: bytes, plain: bytes) -> bytes:
    encryptor = Cobblestone256Encryptor(key, _CONTEXT)
    return encryptor.update(plain) + encryptor.finalize()


def decrypt(key: bytes, sealed: bytes) -> bytes:
    decryptor = Cobblestone256Decryptor(key, _CONTEXT)
    return decryptor.update(sealed) + decryptor.finalize()


class Encrypting:
    """Encrypts what is written to it, into `sink`. Call `finish` at the end."""

    def __init__(self, key: bytes, sink: IO[bytes]) -> None:
        self._encryptor, self._sink = Cobblestone256Encryptor(key, _CONTEXT), sink

    def write(self, data: bytes) -> int:
        self._sink.write(self._encryptor.update(data))
        return len(data)

    def finish(self) -> None:
        self._sink.write(self._encryptor.finalize())


def decrypting(key: bytes, source: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Decrypting(key, source), _PIECE)


class _Decrypting(io.RawIOBase):
    def __init__(self, key: bytes, source: IO[bytes]) -> None:
        self._decryptor, self._source = Cobblestone256Decryptor(key, _CONTEXT), source
        self._plain, self._has_ended = memoryview(b""), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (self._plain or self._has_ended):
            self._has_ended = not (sealed := self._source.read(_PIECE))
            plain = self._decryptor.update(sealed) if sealed else self._decryptor.finalize()
            self._plain = memoryview(plain)
        count = min(len(buffer), len(self._plain))
        buffer[:count], self._plain = self._plain[:count], self._plain[count:]
        return count
