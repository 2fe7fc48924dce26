"""The layout of a data directory, and the marker and lock that keep it to one server."""

import contextlib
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

_BACKUP_KEY = "backup-key"
_AS_GOOD_AS_EMPTY = {"lost+found", "space.json.partial", _BACKUP_KEY}


class _Marker(msgspec.Struct, omit_defaults=True):
    format: int
    runtime: str
    restoring: bool = False


class DataDir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._marker = path / "space.json"  # Marks the directory as ours, or as half restored.
        self.database = path / "records/space.db"  # Teams, sandboxes, encrypted secrets and logs.
        self.backlog = path / "backlog"  # Audit records and log lines that wait for the database.
        self.store = path / "store"  # Sandboxes' disks, and images.
        self.store_image = path / "store.btrfs"  # Mounted as the store, without --dedicated-disk.
        self.token_keys = path / "token-keys"  # The first release's, which the keyring imports.
        self.secret_keys = path / "secret-keys"  # The master keys, which open the keyring.
        self.backup_key = path / _BACKUP_KEY  # It outlasts `space destroy`, as its backups do.
        self.egress_ca = path / "egress-ca.pem"  # The authority that guests trust for the gateway.
        self.first_api_key = path / "first-api-key"  # Made on the first start, for `space env`.
        self.url = path / "url"  # Where the server last listened, for `space env`.
        self.restored = path / "restored"  # Exists from a restore until the first start.
        self.node_id = path / "node-id"  # A cluster's node has this, and no records, keys or URL.
        self.reached_bucket = path / "reached-bucket"  # Lets that node start while S3 is down.

        # The cgroups are named after the path, so that they can be found with no records.
        name = f"space-{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
        self.cgroup = Cgroup(name)  # The parent of each sandbox's cgroup.
        self.fence_cgroup = Cgroup(f"{name}-fence")
        self.guard_cgroup = Cgroup(f"{name}-guard")
        self.lease = uids.RUN_DIRECTORY / f"{name}.lease"
        # This file is outside the data directory, because clients do not run as root.
        self.client_ca_bundle = uids.RUN_DIRECTORY / f"{name}.pem"

    def local_ca(self, variant: str) -> Path:
        """The authority that the server generates for its own TLS."""
        return self.path / f"local-ca-{variant}.pem"

    def key_files(self) -> list[Path]:
        """Returns the key files that exist."""
        named = (self.token_keys, self.secret_keys, self.egress_ca, self.first_api_key)
        return [*filter(Path.exists, named), *self.path.glob(self.local_ca("*").name)]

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
            if not linux.try_to_lock(directory):
                raise HostError(f"A server is running on {self.path}. Stop it first.")
            yield

    def is_served(self) -> bool:
        try:
            with self.locked():
                return False
        except HostError:
            return True

    def erase(self) -> None:
        self._remove_children(but={_BACKUP_KEY})
        if self.path not in linux.mount_points() and not self.backup_key.exists():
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

    def has_other_files(self) -> bool:
        return bool({child.name for child in self.path.iterdir()} - _AS_GOOD_AS_EMPTY)

    def _require_empty(self) -> None:
        if self.has_other_files():
            raise HostError(f"{self.path} holds other files. Name an empty --data-dir.")

    def _remove_children(self, but: Container[str] = ()) -> None:
        """Removes the marker last, so that an interrupted removal can be repeated."""
        doomed = (child for child in self.path.iterdir() if child.name not in but)
        for child in sorted(doomed, key=lambda child: child == self._marker):
            if child.is_dir() and not child.is_symlink():
                files.remove_tree(child)
            else:
                child.unlink()


def load_keys(path: Path) -> dict[int, bytes]:
    """Loads numbered keys, and makes the file with key 1 if there is none."""
    if not path.exists():
        files.write(path, msgspec.json.encode({1: secrets.token_bytes(32)}))
    return msgspec.json.decode(path.read_bytes(), type=dict[int, bytes])
