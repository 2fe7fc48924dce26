"""Masks secrets that a response echoes. Lengths stay the same, so the framing does not change."""

from collections.abc import Iterable

from core.network.messages import Headers, values

SHORTEST = 8  # A shorter value would match by chance, and spoil honest responses.


class Masker:
    """Masks one response. Call it on each chunk of the body, and on empty bytes at the end.

    A secret may straddle two chunks, so in a document the end of each chunk is held back until the
    next. A stream cannot wait, so only the later part is masked. What is held back never depends on
    whether it resembles the secret, or a guest could guess the value byte by byte.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = [raw for text in set(secrets) if len(raw := text.encode()) >= SHORTEST]
        self._overlap = max(map(len, self._secrets), default=1) - 1
        self._is_document = False
        self._context = b""  # The end of the previous chunks, unmasked.
        self._held = b""  # The masked end of `_context` that has not been sent yet.

    def headers(self, headers: Iterable[tuple[bytes, bytes]]) -> Headers:
        """Masks a response's headers, and learns from them what kind of body follows."""
        masked = [(self.whole(name), self.whole(value)) for name, value in headers]
        is_json = b"".join(values(masked, b"content-type")).startswith(b"application/json")
        self._is_document = is_json or bool(values(masked, b"content-length"))
        return masked

    def whole(self, data: bytes) -> bytes:
        return bytes(self._mask(data, bytearray(data)))

    def __call__(self, chunk: bytes) -> bytes:
        if not self._secrets:
            return chunk
        seen, start = self._context + chunk, len(self._context) - len(self._held)
        masked = self._mask(seen, bytearray(self._context[:start] + self._held + chunk))
        # No secret has a line break, so nothing before one can be the start of a secret.
        unfinished = max(len(seen) - self._overlap, seen.rfind(b"\n") + 1)
        end = max(start, unfinished) if chunk and self._is_document else len(seen)
        self._context, self._held = seen[unfinished:], bytes(masked[end:])
        return bytes(masked[start:end])

    def _mask(self, data: bytes, target: bytearray) -> bytearray:
        for secret in self._secrets:
            at = data.find(secret)
            while at >= 0:
                target[at : at + len(secret)] = b"*" * len(secret)
                at = data.find(secret, at + len(secret))
        return target
