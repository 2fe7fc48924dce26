"""NFS-Ganesha, the file server: its image, its settings, and the limits on what it may do."""

import shutil
import struct
from pathlib import Path

from core.host import debian, ext4, progress
from core.host.cache import Artifact, Cache
from core.network import link

VOLUME, STATE = "volume", "run"  # The directories of its image that are mounted on.
START = "start"

_PACKAGES = ("nfs-ganesha-vfs", "util-linux", "busybox-static")
# It offers locks only if it can try one out in /tmp.
_SYMLINKS = {"etc/mtab": "/proc/self/mounts", "lib64": "usr/lib64", "tmp": STATE}
# NFS names a file by a handle, which takes DAC_READ_SEARCH to open. That reaches all of any file
# system that the process can see, so it sees only its own files and the volume, and it inherits no
# descriptor of any other.
_CAPABILITIES = ("chown", "dac_override", "dac_read_search", "fowner", "fsetid", "setgid", "setuid")
# It runs in new mount, pid and IPC namespaces, in the directory that is to be its root.
_START = f"""#!/bin/sh
set -e
mount -t proc -o subset=pid,nosuid,nodev,noexec proc proc
echo 1000 > proc/self/oom_score_adj
usr/bin/busybox pivot_root . mnt
/usr/bin/busybox umount -l /mnt
cd /
ulimit -s 1024
ulimit -n $(ulimit -Hn)
export MALLOC_ARENA_MAX=2
exec /usr/bin/setpriv --no-new-privs --seccomp-filter /{STATE}/filter --inh-caps=-all \\
    --bounding-set=-all,+{",+".join(_CAPABILITIES)} \\
    /usr/bin/ganesha.nfsd -F -x -L STDERR -N NIV_CRIT -f /{STATE}/ganesha.conf -p /{STATE}/pid \\
    < /{START}
"""

# Each sandbox has its own server, so none may cache what another could change. Locks are the
# kernel's, and hold between servers. A sandbox keeps its own for however long it stays silent.
_SETTINGS = """
NFS_CORE_PARAM {{
    Protocols = 4; Bind_addr = {address}; NFS_Port = {port}; Enable_UDP = false;
    Enable_NLM = false; Enable_RQUOTA = false; Enable_NFS_Stats = false; Clustered = false;
    RPC_Ioq_ThrdMax = 16; RPC_Max_Connections = 16; Allow_Set_Io_Flusher_Fail = true;
}}
NFSv4 {{
    Minor_Versions = 2; Graceless = true; Lease_Lifetime = 120; Only_Numeric_Owners = true;
    Server_Owner = "space-{port}"; Server_Scope = "space-{port}"; RecoveryRoot = "/{state}";
    Slot_Table_Size = 16; Max_Client_Ids = 16; Max_Open_States_Per_Client = 16000;
    Max_Open_Files_For_Expired_Client = 16001; Max_Alive_Time_For_Expired_Client = 4000000000;
}}
NFS_KRB5 {{ Active_krb5 = false; }}
MDCACHE {{ Dir_Chunk = 0; Entries_HWMark = 2000; Cache_Size = 257; Close_Fast = true; }}
EXPORT {{
    Export_Id = 1; Path = "/{volume}"; Pseudo = "/"; Access_Type = {access}; Squash = None;
    SecType = sys; Transports = TCP; Attr_Expiration_Time = 0; MaxRead = 1048576;
    MaxWrite = 1048576; FSAL {{ Name = VFS; }}
}}
"""
# ptrace, syslog, add_key, request_key, keyctl, unshare, perf_event_open, bpf, userfaultfd,
# io_uring_setup and clone3. Programs fall back from the last to clone, whose flags a filter sees.
_REFUSED = (101, 103, 248, 249, 250, 272, 298, 321, 323, 425, 435)
_CLONE, _NEW_USERS, _X32, _X86_64 = 56, 0x1000_0000, 0x4000_0000, 0xC000_003E


def obtain(cache: Cache) -> Artifact:
    recipe = [debian.SUITE, *_PACKAGES, *_SYMLINKS, _START]
    return cache.entry("file-server", recipe, _build).artifact("file-server.ext4")


def settings(port: int, *, read_only: bool) -> str:
    access = "RO" if read_only else "RW"
    names = {"address": link.HOST_ADDRESS, "state": STATE, "volume": VOLUME}
    return _SETTINGS.format(port=port, access=access, **names)


def seccomp_filter() -> bytes:
    """Refuses the system calls that are the usual ways into the kernel, and that it never needs."""
    load, if_equal, if_any_of, finish = 0x20, 0x15, 0x45, 0x06
    number, architecture, first_argument = 0, 4, 16
    allow, refuse = (finish, 0, 0, 0x7FFF_0000), (finish, 0, 0, 0x5_0026)  # With ENOSYS.
    steps = [(load, 0, 0, architecture), (if_equal, 1, 0, _X86_64), refuse]
    steps += [(load, 0, 0, number), (if_any_of, 0, 1, _X32), refuse]
    for call in _REFUSED:
        steps += [(if_equal, 0, 1, call), refuse]
    steps += [(if_equal, 0, 3, _CLONE), (load, 0, 0, first_argument)]
    steps += [(if_any_of, 0, 1, _NEW_USERS), refuse, allow]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def _build(directory: Path) -> None:
    root = directory / "root"
    with progress.step("Fetching the file server for volumes") as report:
        debian.bootstrap(root, "extract", _PACKAGES, report)
        for unneeded in ("usr/share", "var", "dev", "tmp"):
            shutil.rmtree(root / unneeded)
        for name in (VOLUME, STATE, "mnt", "proc"):
            (root / name).mkdir(exist_ok=True)
        for name, target in _SYMLINKS.items():
            (root / name).unlink(missing_ok=True)
            (root / name).symlink_to(target)
        (root / START).write_text(_START)
        ext4.create(directory / "file-server.ext4", root, journal=False)
        shutil.rmtree(root)
