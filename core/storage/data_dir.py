"""The layout of a data directory.

space.json      format version and runtime; marks the directory as ours, or as half restored
records/        teams, key hashes, sandboxes, encrypted secrets and the audit log
token-keys      the keys that sandboxes' access tokens derive from
secret-keys     the keys that encrypt secrets
egress-ca.pem   the authority that guests trust for the gateway; local-ca-*.pem is for `--tls local`
first-api-key   the key made on the first start, for `space env`
url             where the server last listened, for `space env`
backlog/        audit records and log lines on their way to the database
restored        there from a restore until the first start
node-id         in a cluster, in place of the records, the keys and the URL
store/          disks and images; the mount of store.btrfs, unless the disk is dedicated to it
"""

import contextlib
import dataclasses
import fcntl
import hashlib
import os
import secrets
from collections.abc import Container, Iterator
from pathlib import Path

import msgspec

from core.host import files, linux, uids
from core.host.cgroups import Cgroup
from core.model.errors import HostError

FORMAT = 1

_AS_GOOD_AS_EMPTY = {"lost+found", "space.json.partial"}


class _Marker(msgspec.Struct, omit_defaults=True):
    format: int
    runtime: str
    restoring: bool = False


@dataclasses.dataclass(frozen=True)
class DataDir:
    path: Path

    @property
    def database(self) -> Path:
        return self.path / "records/space.db"

    @property
    def token_keys(self) -> Path:
        return self.path / "token-keys"

    @property
    def secret_keys(self) -> Path:
        return self.path / "secret-keys"

    @property
    def backlog(self) -> Path:
        return self.path / "backlog"

    @property
    def egress_ca(self) -> Path:
        return self.path / "egress-ca.pem"

    def local_ca(self, variant: str) -> Path:
        return self.path / f"local-ca-{variant}.pem"

    @property
    def client_ca_bundle(self) -> Path:
        """This file is outside the data directory, because clients do not run as root."""
        return uids.RUN_DIRECTORY / f"{self.cgroup.name}.pem"

    @property
    def first_api_key(self) -> Path:
        return self.path / "first-api-key"

    def key_files(self) -> list[Path]:
        """Returns the key files that exist."""
        named = (self.token_keys, self.secret_keys, self.egress_ca, self.first_api_key)
        return [*filter(Path.exists, named), *self.path.glob(self.local_ca("*").name)]

    @property
    def url(self) -> Path:
        return self.path / "url"

    @property
    def restored(self) -> Path:
        return self.path / "restored"

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def store_image(self) -> Path:
        return self.path / "store.btrfs"

    @property
    def cgroup(self) -> Cgroup:
        """The sandboxes' cgroup. It is named after the path, so it can be found with no records."""
        return Cgroup(f"space-{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]}")

    @property
    def node_id(self) -> Path:
        return self.path / "node-id"

    @property
    def fence_cgroup(self) -> Cgroup:
        return Cgroup(f"{self.cgroup.name}-fence")

    @property
    def guard_cgroup(self) -> Cgroup:
        return Cgroup(f"{self.cgroup.name}-guard")

    @property
    def lease(self) -> Path:
        return uids.RUN_DIRECTORY / f"{self.cgroup.name}.lease"

    @property
    def _marker(self) -> Path:
        return self.path / "space.json"

    def is_ours(self) -> bool:
        return self._read_marker() is not None

    def runtime(self) -> str | None:
        """The runtime that this directory belongs to, or None if no server has used it."""
        if (marker := self._read_marker()) is None:
            return None
        if marker.restoring:
            raise HostError(
                f"A restore into {self.path} has not finished. If it was interrupted, "
                "run `space destroy` there, and restore again."
            )
        return marker.runtime

    def require_used(self) -> str:
        """Raises unless a single server has used this directory. Returns its runtime."""
        if (runtime := self.runtime()) is None:
            raise HostError(
                f"No server has used {self.path}. Start `space serve`, or name its --data-dir."
            )
        if self.node_id.exists():
            raise HostError(f"{self.path} is a cluster node's. Its records are at --database-url.")
        return runtime

    def adopt(self, runtime: str, *, as_node: bool = False) -> None:
        """Marks a new directory as ours, or checks that a used one suits this server."""
        if (recorded := self.runtime()) is None:
            self._require_empty()
            self._mark(_Marker(FORMAT, runtime))
        elif recorded != runtime:
            raise HostError(
                f"{self.path} belongs to the {recorded} runtime. "
                f"Use --runtime {recorded}, or another --data-dir."
            )
        # A node and a single server have separate records, and would kill each other's sandboxes.
        if (self.database if as_node else self.node_id).exists():
            theirs = "all" if as_node else "node"
            raise HostError(f"{self.path} belongs to --role {theirs}. Name another --data-dir.")
        if as_node and not self.node_id.exists():
            files.write(self.node_id, f"n{secrets.token_hex(8)}".encode())

    @contextlib.contextmanager
    def restoring(self, runtime: str) -> Iterator[None]:
        """Marks the directory as unusable until the block succeeds. A failure undoes everything."""
        if self.runtime() or self.cgroup.children():
            raise HostError(
                f"A server has used {self.path}. Name an empty --data-dir, "
                "or clear this one with `space destroy`."
            )
        absent = [path for path in (self.path, *self.path.parents) if not path.exists()]
        with self.locked():
            self._require_empty()
            mode = self.path.stat().st_mode
            try:
                self._mark(_Marker(FORMAT, runtime, restoring=True))
                yield
                self._mark(_Marker(FORMAT, runtime))
            except BaseException:
                linux.unmount_below(self.path)
                self._remove_children(but=_AS_GOOD_AS_EMPTY)
                self.path.chmod(mode)
                for path in absent:
                    path.rmdir()
                raise

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the directory if need be, and keeps any other server out of it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise HostError(f"Cannot use --data-dir: {error}.") from None
        with linux.opened(self.path) as directory:
            try:
                fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HostError(f"A server is running on {self.path}. Stop it first.") from None
            yield

    def is_served(self) -> bool:
        try:
            with self.locked():
                return False
        except HostError:
            return True

    def erase(self) -> None:
        self._remove_children()
        if self.path not in linux.mount_points():
            self.path.rmdir()

    def _read_marker(self) -> _Marker | None:
        try:
            marker = msgspec.json.decode(self._marker.read_bytes(), type=_Marker)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError:
            raise HostError(f"Only root can read {self.path}. Run this with sudo.") from None
        except ValueError as error:
            raise HostError(f"{self._marker} is damaged: {error}.") from None
        if marker.format > FORMAT:
            raise HostError(f"A later release of SPACE wrote {self.path}. Upgrade this one.")
        return marker

    def _mark(self, marker: _Marker) -> None:
        self.path.chmod(0o700)
        files.write(self._marker, msgspec.json.encode(marker))

    def _require_empty(self) -> None:
        if {child.name for child in self.path.iterdir()} - _AS_GOOD_AS_EMPTY:
            raise HostError(f"{self.path} holds other files. Name an empty --data-dir.")

    def _remove_children(self, but: Container[str] = ()) -> None:
        """Removes the marker last, so that an interrupted removal can be repeated."""
        doomed = (child for child in self.path.iterdir() if child.name not in but)
        for child in sorted(doomed, key=lambda child: child == self._marker):
            if child.is_dir() and not child.is_symlink():
                files.remove_tree(child)
            else:
                child.unlink()
