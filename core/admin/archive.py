"""A backup's file format: a line that names its key, and then an encrypted archive.

The archive is a sparse tar in zstd, whose first member is a `Header`. The first release wrote that
archive alone. tar keeps hard links, holes, modes and times. It does not keep reflinks, so
`core/storage/sharing.py` records which blocks are shared.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import tarfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import msgspec
from cryptography.exceptions import InvalidTag

from core.host import programs
from core.model.errors import HostError
from core.storage import cipher
from core.teams.keyring import fingerprint

FORMAT = 2  # Format 1 had no list of shared blocks.

_ENCRYPTED = b"SPACE backup, in Cobblestone-256 under the key "  # A fingerprint ends the line.
_HEADER = "space-backup.json"
_MOST_HEADER_BYTES = 65536
_PIPE_BYTES = 2**20
_TAR = ("tar", "--file=-", f"--record-size={_PIPE_BYTES}")
_UNZSTD = ("zstd", "--decompress")
_BYTES_PER_REPORT = 32 * 2**20
# tar reports a change when the server makes a hard link to a file that tar is reading.
_TAR_SAW_CHANGES = 1

OnProgress = Callable[[int], None]  # Takes the number of uncompressed bytes so far.


class Header(msgspec.Struct, frozen=True):
    format: int
    runtime: str
    size: int  # Bytes that the content takes on a disk.


class _Version(msgspec.Struct):
    format: int


def pack(directory: Path, header: Header, file: Path, key: bytes, on_progress: OnProgress) -> None:
    members = sorted(child.name for child in directory.iterdir())
    (directory / _HEADER).write_bytes(msgspec.json.encode(header))
    tar = [*_TAR, "--create", "--format=gnu", "--sparse", "--warning=no-file-changed"]
    with (
        file.open("wb") as output,
        ThreadPoolExecutor(1) as thread,
        _Program([*tar, f"--directory={directory}", _HEADER, *members]) as reader,
        _Program(["zstd", "-1", "--check", "--threads=0"]) as writer,
    ):
        encrypted = thread.submit(_encrypt, writer, key, output)
        _pump(reader, writer, on_progress)
        encrypted.result()
        if failure := writer.failure() or reader.failure(_TAR_SAW_CHANGES):
            raise HostError(f"The backup could not be written: {failure}")


def fingerprint_in(file: Path) -> str | None:
    """Of the key that the backup is encrypted with, if it is."""
    with file.open("rb") as source:
        line = source.readline(len(_ENCRYPTED) + 100)
    _, is_encrypted, rest = line.partition(_ENCRYPTED)
    return rest.strip().decode("latin-1") if is_encrypted else None


def read_header(file: Path, key: bytes | None) -> Header:
    with _decompressing(file, key) as reader:
        try:
            with tarfile.open(fileobj=reader.stdout, mode="r|") as members:
                first = members.next()
                if not (first and first.name == _HEADER and (text := members.extractfile(first))):
                    raise ValueError
                header = text.read(_MOST_HEADER_BYTES)
            if msgspec.json.decode(header, type=_Version).format > FORMAT:
                raise HostError(f"A later release of SPACE wrote {file}. Upgrade this one.")
            return msgspec.json.decode(header, type=Header)
        except (tarfile.TarError, ValueError):
            raise HostError(
                f"{file} is not from `space backup`, or its start is damaged."
            ) from None


def unpack(file: Path, key: bytes | None, directory: Path, on_progress: OnProgress) -> None:
    """Damage may show only at the very end, so use nothing before this returns."""
    tar = [*_TAR, "--extract", "--no-same-owner", "--warning=no-timestamp"]
    tar += [f"--directory={directory}", "--anchored", f"--exclude={_HEADER}"]
    with _decompressing(file, key) as reader, _Program(tar) as writer:
        _pump(reader, writer, on_progress)
        if damage := reader.failure(-signal.SIGPIPE):
            raise HostError(f"{file} is damaged or cut short. Use another copy. {damage}")
        if failure := writer.failure() or reader.failure():
            raise HostError(f"{file} could not be unpacked: {failure}")


class _Program(subprocess.Popen[bytes]):
    """One end of a pipeline. It is killed if it is still running when its block ends."""

    def __init__(self, command: Sequence[str]) -> None:
        # Errors go to memory, because nobody would drain a pipe and the disk may be full.
        self._errors = os.fdopen(os.memfd_create("errors"), errors="replace")
        pipe, environment = subprocess.PIPE, programs.bare_environment()
        super().__init__(command, stdin=pipe, stdout=pipe, stderr=self._errors, env=environment)

    def __exit__(self, *exception: Any) -> None:
        self.kill()
        self.wait()
        self._errors.close()
        with contextlib.suppress(BrokenPipeError):
            super().__exit__(*exception)

    def failure(self, *harmless: int) -> str | None:
        """Waits for the program. If it failed, returns its first error, which is the cause."""
        if (status := self.wait()) in (0, *harmless):
            return None
        self._errors.seek(0)
        return self._errors.readline().strip() or f"status {status}"


def _encrypt(compressor: _Program, key: bytes, output: IO[bytes]) -> None:
    assert compressor.stdout
    with compressor.stdout as source:  # If writing fails, closing this ends the pipeline.
        output.write(_ENCRYPTED + f"{fingerprint(key)}\n".encode())
        sink = cipher.Encrypting(key, output)
        while data := source.read(_PIPE_BYTES):
            sink.write(data)
        sink.finish()


@contextlib.contextmanager
def _decompressing(file: Path, key: bytes | None) -> Iterator[_Program]:
    """Yields zstd, whose output is the tar. Damage stops the decryption, and zstd then says so."""

    def feed(source: IO[bytes], sink: IO[bytes]) -> None:
        with contextlib.suppress(BrokenPipeError, InvalidTag, ValueError), sink:
            if key:
                source.readline()
            shutil.copyfileobj(cipher.decrypting(key, source) if key else source, sink, _PIPE_BYTES)

    with file.open("rb") as source, ThreadPoolExecutor(1) as thread, _Program(_UNZSTD) as zstd:
        assert zstd.stdin
        thread.submit(feed, source, zstd.stdin)
        yield zstd


def _pump(reader: _Program, writer: _Program, on_progress: OnProgress) -> None:
    """Copying stops while `on_progress` runs, so that it can make room for what comes next."""
    assert reader.stdout
    assert writer.stdin
    with reader.stdout as source, writer.stdin as sink, contextlib.suppress(BrokenPipeError):
        for pipe in (source, sink):
            with contextlib.suppress(PermissionError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        total = reported = 0
        while moved := os.splice(source.fileno(), sink.fileno(), _PIPE_BYTES):
            total += moved
            if total - reported >= _BYTES_PER_REPORT:
                on_progress(reported := total)
