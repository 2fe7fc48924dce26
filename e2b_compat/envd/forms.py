"""The form of an RPC: JSON or binary, with or without gzip. Its reply takes the same form."""

import dataclasses
import re
from collections.abc import AsyncGenerator, Mapping

from core.model.errors import NotBuilt
from e2b_compat.envd import codecs, envelopes, gzip
from e2b_compat.errors import UnservedForm

_WORTH_COMPRESSING = 1024


@dataclasses.dataclass(frozen=True)
class Form:
    codec: codecs.Codec
    content_type: str  # The Python SDK rejects a stream's type if it has a charset.
    takes_gzip: bool
    gives_gzip: bool

    @classmethod
    def of(cls, path: str, headers: Mapping[str, str], *, is_stream: bool) -> "Form":
        family, prefix = ("application/connect+", "connect-") if is_stream else ("application/", "")
        served = [family + each.name for each in (codecs.Json, codecs.Binary)]
        if (
            kind := headers.get("content-type", "").partition(";")[0].strip().lower()
        ) not in served:
            raise UnservedForm(served)
        encoding = headers.get(f"{prefix}content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise NotBuilt(f"a message may be compressed with gzip, and not with {encoding[:50]!r}")
        # Most clients accept gzip unasked, and it would only slow a fast network. A client that
        # compresses what it sends has shown that it wants it.
        accepted = re.split(r"[\s,]+", headers.get(f"{prefix}accept-encoding", "gzip").lower())
        codec = codecs.Json() if kind == served[0] else codecs.Binary(path)
        return cls(codec, kind, encoding == "gzip", encoding == "gzip" and "gzip" in accepted)

    async def whole(self, reply: codecs.Reply) -> tuple[dict[str, str], bytes]:
        """The headers and the body of a unary reply."""
        payload, is_compressed = await self._encoded(reply)
        return self._headers("content-encoding", is_compressed), payload

    def listed(self, listing: codecs.Listing) -> tuple[dict[str, str], AsyncGenerator[bytes, None]]:
        """The same for a unary reply that is sent as it is read."""
        pieces = self.codec.encode_listing(listing)
        headers = self._headers("content-encoding", self.gives_gzip)
        return headers, gzip.compress(pieces) if self.gives_gzip else pieces

    @property
    def stream_headers(self) -> dict[str, str]:
        headers = self._headers("connect-content-encoding", self.gives_gzip)
        return headers | {"x-accel-buffering": "no"}

    async def enveloped(self, reply: codecs.Reply) -> bytes:
        payload, is_compressed = await self._encoded(reply)
        return envelopes.message(payload, is_compressed=is_compressed)

    async def _encoded(self, reply: codecs.Reply) -> tuple[bytes, bool]:
        payload = self.codec.encode(reply)
        if self.gives_gzip and len(payload) >= _WORTH_COMPRESSING:
            return await gzip.compress_whole(payload), True
        return payload, False

    def _headers(self, encoding_header: str, is_compressed: bool) -> dict[str, str]:
        encoding = {encoding_header: "gzip"} if is_compressed else {}
        return {"content-type": self.content_type, **encoding}
