"""GET and POST /files: the contents of files."""

import contextlib
import mimetypes
import posixpath
import re
from collections.abc import AsyncIterator
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from core.guest.client import Guest
from core.model.errors import InvalidRequest
from core.web import http
from core.web.exchange import Exchange
from e2b_compat.bodies import present
from e2b_compat.envd import gzip
from e2b_compat.envd.multipart import MultipartReader

MAX_METADATA_BYTES = 4096
_MAX_METADATA_KEY = 246  # The longest name of an extended attribute, less its prefix.
_METADATA_HEADER = "x-metadata-"
_CONTENT_TYPES = mimetypes.MimeTypes()


async def download(exchange: Exchange, guest: Guest) -> None:
    request = exchange.request
    path = request.query_params.get("path", "")
    # Files have no ETag or date to compare, so If-Range always gets the whole file.
    part = None if "if-range" in request.headers else parse_range(request.headers.get("range", ""))
    async with http.while_connected(request):
        size, chunks = await guest.read(_user(request), path, part or slice(None))
        async with contextlib.aclosing(chunks):
            status, headers = 200, _content_headers(path)
            body: AsyncIterator[bytes] = chunks
            if part and size is not None:
                if not (span := range(size)[part]):
                    await exchange.respond(_unsatisfiable(size))
                    return
                status = 206
                headers["content-range"] = f"bytes {span[0]}-{span[-1]}/{size}"
                headers["content-length"] = str(len(span))
            elif _insists_on_gzip(request):
                headers["content-encoding"], body = "gzip", gzip.compress(chunks)
            elif size is not None:
                headers["content-length"] = str(size)
            await exchange.start(status, headers)
            if request.method != "HEAD":
                async for chunk in body:
                    await exchange.write(chunk)
    await exchange.finish()


async def upload(exchange: Exchange, guest: Guest) -> None:
    request = exchange.request
    metadata = _metadata(request)
    written: dict[str, object] = {}
    async with http.while_connected(request):
        async for path, content in _uploads(request):
            if not path:
                raise InvalidRequest("the upload names no file: set the query parameter path")
            if (target := posixpath.normpath(path)) in written:
                raise InvalidRequest(
                    f"one upload cannot write {path!r} twice: only the first was kept"
                )
            absolute = await guest.write(_user(request), path, content, metadata)
            name, kept = posixpath.basename(absolute), metadata or None
            written[target] = present(name=name, type="file", path=absolute, metadata=kept)
    if not written:
        raise InvalidRequest("the upload has no part named file")
    await exchange.respond(http.json_response(list(written.values())))


def parse_range(header: str) -> slice | None:
    """Parses a single range. HTTP lets a server answer any other header with the whole file."""
    match = re.fullmatch(r"bytes=([0-9]{0,18})-([0-9]{0,18})", header)
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return slice(-int(last), None) if int(last) else slice(0, 0)
    if last and int(last) < int(first):
        return None
    return slice(int(first), int(last) + 1 if last else None)


def _unsatisfiable(size: int) -> Response:
    response = http.json_response({"code": 416, "message": f"the file has {size} bytes"}, 416)
    response.headers["content-range"] = f"bytes */{size}"
    return response


def _content_headers(path: str) -> dict[str, str]:
    name = posixpath.basename(path)
    extension = posixpath.splitext(name)[1].lower()
    return {
        "content-type": _CONTENT_TYPES.types_map[True].get(extension, "application/octet-stream"),
        "content-disposition": f"inline; filename*=utf-8''{quote(name, safe='')}",
        "accept-ranges": "bytes",
        "vary": "Accept-Encoding",
        # A guest's HTML must not run as a page of this server.
        "content-security-policy": "sandbox",
        "x-content-type-options": "nosniff",
    }


def _insists_on_gzip(request: Request) -> bool:
    """Clients offer a list by default, and compressing for them would only slow a fast network."""
    offer = request.headers.get("accept-encoding", "").replace(" ", "").lower()
    return offer == "gzip" or ("gzip" in offer and bool(re.search(r"identity;q=0(,|$)", offer)))


async def _uploads(request: Request) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
    body = http.body_chunks(request)
    if (encoding := request.headers.get("content-encoding", "identity").lower()) == "gzip":
        body = gzip.decompress(body)
    elif encoding != "identity":
        raise InvalidRequest("Content-Encoding must be gzip or identity")

    path = request.query_params.get("path", "")
    content_type = request.headers.get("content-type", "")
    match content_type.partition(";")[0].strip().lower():
        case "application/octet-stream":
            yield path, body
        case "multipart/form-data":
            reader = MultipartReader(content_type, body)
            while part := await reader.next_part():
                if part.name == "file":
                    yield path or part.filename, reader.content()
        case _:
            raise InvalidRequest(
                "Content-Type must be multipart/form-data or application/octet-stream"
            )


def _metadata(request: Request) -> dict[str, str]:
    metadata = {
        name.removeprefix(_METADATA_HEADER): value
        for name, value in request.headers.items()
        if name.startswith(_METADATA_HEADER)
    }
    if not all(0 < len(key) <= _MAX_METADATA_KEY for key in metadata):
        raise InvalidRequest(f"a metadata key must have 1 to {_MAX_METADATA_KEY} characters")
    if sum(len(f"user.e2b.{key}{value}") for key, value in metadata.items()) > MAX_METADATA_BYTES:
        raise InvalidRequest(f"a file's metadata is over the limit of {MAX_METADATA_BYTES} bytes")
    return metadata


def _user(request: Request) -> str | None:
    return request.query_params.get("username") or None
