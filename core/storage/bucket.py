"""Stores packs of files in a cluster's S3 bucket. Every method blocks."""

import contextlib
import datetime
import hashlib
import io
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple, cast

import obstore
from cryptography.exceptions import InvalidTag
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from core.model.errors import HostError, Unavailable, Unrestorable
from core.storage import cipher, pack

log = logging.getLogger(__name__)

_PIECE = 16 * 2**20  # S3 allows 10,000 parts in an upload, so a pack is at most 156 GiB.


class Source(NamedTuple):
    key: str
    sha256: str
    secret: bytes | None  # The first release's objects are not encrypted.


class Written(NamedTuple):
    sha256: str
    size: int


class Bucket:
    def __init__(self, url: str, endpoint: str | None) -> None:
        options: dict[str, Any] = {"endpoint": endpoint} if endpoint else {}
        second = datetime.timedelta(seconds=1)

        def client(timeout: int, retries: int) -> S3Store:
            return S3Store.from_url(
                url,
                client_options={"allow_http": True, "timeout": timeout * second},
                retry_config={"max_retries": retries, "retry_timeout": 10 * second},
                **options,
            )

        try:
            self._store, self._probe_store = client(120, retries=4), client(5, retries=0)
        except (BaseError, ValueError) as error:
            raise HostError(f"Cannot use --bucket: {_cause(error)}") from None

    def check(self, key: str, *, has_worked: bool) -> None:
        """Raises unless the bucket works. If it once did, what may be an outage is only logged."""
        try:
            obstore.put(self._probe_store, key, b"")
            obstore.get(self._probe_store, key).bytes()
            obstore.delete(self._probe_store, key)
        except (BaseError, OSError) as error:
            why = f"{_cause(error)}. Check --s3-endpoint, the region and the credentials."
            refusals = (PermissionDeniedError, UnauthenticatedError, FileNotFoundError)
            if not has_worked or isinstance(error, refusals):
                raise HostError(f"Cannot use --bucket: {why}") from None
            log.error("Starting without S3, so pauses and snapshots fail until it answers: %s", why)

    def put(self, key: str, parts: Sequence[pack.Part], secret: bytes | None) -> Written:
        """Uploads the files as one pack, which is encrypted with `secret`."""
        return self._upload(key, secret, lambda sink: pack.write(parts, sink))

    def get(
        self, source: Source, parts: Sequence[pack.Part], make_room: Callable[[], None]
    ) -> None:
        """Downloads and unpacks a pack. If this raises, the caller must discard the files."""
        self._download(source, lambda stream: pack.read(stream, parts, make_room))

    def copy(self, source: Source, key: str, secret: bytes) -> Written:
        """Writes an encrypted copy of an object."""

        def fill(sink: IO[bytes]) -> None:
            self._download(source, lambda stream: shutil.copyfileobj(stream, sink, 2**20))

        return self._upload(key, secret, fill)

    def delete(self, keys: Sequence[str]) -> None:
        with _failures_named():
            obstore.delete(self._store, keys)

    def _upload(self, key: str, secret: bytes | None, fill: Callable[[IO[bytes]], None]) -> Written:
        with _failures_named():
            writer = obstore.open_writer(self._store, key, buffer_size=_PIECE, max_concurrency=2)
        sink = cast(IO[bytes], hashed := _Hashed(writer))
        if secret:
            fill(cast(IO[bytes], encrypting := cipher.Encrypting(secret, sink)))
            encrypting.finish()
        else:
            fill(sink)
        with _failures_named():
            writer.close()
        return Written(hashed.sha256.hexdigest(), hashed.written)

    def _download(self, source: Source, consume: Callable[[IO[bytes]], None]) -> None:
        with _failures_named():
            hashed = _Hashed(obstore.open_reader(self._store, source.key, buffer_size=_PIECE))
        stream = cast(IO[bytes], hashed)
        try:
            consume(cipher.decrypting(source.secret, stream) if source.secret else stream)
        except InvalidTag:
            raise Unrestorable("its stored copy is damaged") from None
        while hashed.read():
            pass
        if hashed.sha256.hexdigest() != source.sha256:
            raise Unrestorable("its stored copy is damaged")


class _Hashed:
    """Wraps an open object, and hashes all that is written to it or read from it."""

    def __init__(self, remote: Any) -> None:
        self.sha256 = hashlib.sha256()
        self.written = 0
        self._remote = remote

    def write(self, data: bytes) -> int:
        self.sha256.update(data)
        self.written += len(data)
        with _failures_named():
            self._remote.write(bytes(data))
        return len(data)

    def read(self, size: int = io.DEFAULT_BUFFER_SIZE) -> bytes:
        with _failures_named():
            data = bytes(self._remote.read(size))
        self.sha256.update(data)
        return data


@contextlib.contextmanager
def _failures_named() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Unrestorable("its stored copy is missing from the bucket") from None
    except (BaseError, OSError) as error:
        log.error("S3 fails: %s", _cause(error))
        raise Unavailable("the object store cannot be reached") from None


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0][:500]
