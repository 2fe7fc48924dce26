"""Stores packs of files in a cluster's S3 bucket. Every method blocks."""

import contextlib
import datetime
import hashlib
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, cast

import obstore
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from core.model.errors import HostError, Unavailable, Unrestorable
from core.storage import pack

log = logging.getLogger(__name__)

_PIECE = 16 * 2**20  # S3 allows 10,000 parts in an upload, so a pack is at most 156 GiB.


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

    def put(self, key: str, parts: Sequence[pack.Part]) -> str:
        """Uploads the files as one pack, and returns the object's SHA-256."""
        with _failures_named():
            writer = obstore.open_writer(self._store, key, buffer_size=_PIECE, max_concurrency=2)
        hashed = _Hashed(writer)
        pack.write(parts, cast(IO[bytes], hashed))
        with _failures_named():
            writer.close()
        return hashed.sha256.hexdigest()

    def get(
        self, key: str, sha256: str, parts: Sequence[pack.Part], make_room: Callable[[], None]
    ) -> None:
        """Downloads and unpacks a pack. If this raises, the caller must discard the files."""
        with _failures_named():
            hashed = _Hashed(obstore.open_reader(self._store, key, buffer_size=_PIECE))
        pack.read(cast(IO[bytes], hashed), parts, make_room)
        while hashed.read():
            pass
        if hashed.sha256.hexdigest() != sha256:
            raise Unrestorable("its stored copy is damaged")

    def delete(self, keys: Sequence[str]) -> None:
        with _failures_named():
            obstore.delete(self._store, keys)


class _Hashed:
    """Wraps an open object, and hashes all that is written to it or read from it."""

    def __init__(self, remote: Any) -> None:
        self.sha256 = hashlib.sha256()
        self._remote = remote

    def write(self, data: bytes) -> int:
        self.sha256.update(data)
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
