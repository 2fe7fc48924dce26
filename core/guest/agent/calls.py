"""The agent's operations by name, and the loop that serves them on one connection."""

import contextlib
import errno
import json
from collections.abc import Callable

from .channel import Channel, HungUp
from .connections import drop_connections
from .disk import cap_disk, free_blocks
from .freezer import Freezer
from .identity import Identity, hello, reseed, set_clock
from .locks import FileLocks
from .memory import Memory
from .processes import Processes
from .services import has_enabled_units
from .transfers import Transfers
from .tree import Tree
from .trust import trust
from .tunnel import tunnel
from .usage import usage
from .volumes import Volumes
from .watchers import Watchers
from .wire import Fault, Kind, Refusal

Operations = dict[str, Callable[..., object]]

_FAULTS: dict[int | None, Fault] = {
    errno.ENOENT: Fault.NOT_FOUND,
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), Fault.DISK_FULL),
    **dict.fromkeys((errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE), Fault.EXHAUSTED),
    **dict.fromkeys(
        (
            *(errno.EACCES, errno.EBUSY, errno.EEXIST, errno.EINVAL, errno.EISDIR, errno.ELOOP),
            *(errno.ENAMETOOLONG, errno.ENOTDIR, errno.ENOTEMPTY, errno.ENOTSUP, errno.EPERM),
            *(errno.ERANGE, errno.EROFS, errno.ETXTBSY, errno.EXDEV),
        ),
        Fault.INVALID,
    ),
}


def operations(identity: Identity, processes: Processes, memory: Memory) -> Operations:
    locks = FileLocks()
    tree, transfers, watchers = Tree(identity), Transfers(identity, locks), Watchers(identity)
    freezer = Freezer(processes, locks, volumes := Volumes())

    def after_restore(channel: Channel) -> None:
        volumes.note_restore()
        drop_connections(channel)

    return {
        "hello": hello,
        "set_clock": set_clock,
        "reseed": reseed,
        "freeze": freezer.freeze,
        "thaw": freezer.thaw,
        "drop_connections": after_restore,
        "mount_volumes": volumes.mount,
        "end_lock_holders": volumes.end_lock_holders,
        "usage": lambda _: usage() | {"oom_kills": memory.oom_kills()},
        "take_oom_kills": lambda _: memory.take_oom_kills(),
        "cap_disk": cap_disk,
        "free_blocks": free_blocks,
        "has_enabled_units": has_enabled_units,
        "trust": trust,
        "tunnel": tunnel,
        "configure": identity.configure,
        "environment": identity.environment,
        "start": processes.start,
        "attach": processes.attach,
        "processes": processes.describe,
        "signal": processes.send_signal,
        "input": processes.send_input,
        "close_input": processes.close_input,
        "resize": processes.resize,
        "stat": tree.stat,
        "list": tree.list_directory,
        "make_directory": tree.make_directory,
        "move": tree.move,
        "remove": tree.remove,
        "read": transfers.read,
        "write": transfers.write,
        "watch": watchers.stream,
        "create_watcher": watchers.create,
        "poll_watcher": watchers.poll,
        "remove_watcher": watchers.remove,
    }


def serve(channel: Channel, table: Operations) -> None:
    with contextlib.closing(channel), contextlib.suppress(HungUp):
        while True:
            kind, payload = channel.receive()
            if kind is Kind.CALL:  # Other frames are the rest of the body of a call that failed.
                channel.send_json(*_answer(channel, table, payload))


def _answer(channel: Channel, table: Operations, call: bytes) -> tuple[Kind, object]:
    try:
        arguments = json.loads(call)
        return Kind.DONE, table[arguments.pop("op")](channel, **arguments)
    except HungUp:
        raise
    except Refusal as refusal:
        fault, message = refusal.fault, str(refusal)
    except OSError as error:
        fault = _FAULTS.get(error.errno, Fault.FAILED)
        message = f"{error.strerror}: {error.filename}" if error.filename else str(error)
    except Exception as error:
        fault, message = Fault.FAILED, f"the agent failed: {error!r}"
    return Kind.FAIL, {"fault": fault, "message": message}
