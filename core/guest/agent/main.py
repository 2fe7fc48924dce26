"""The agent's entry point and main thread.

The arguments are the host's address, the descriptors that move a process into the commands' cgroup,
and two flags: whether the sandbox has its own kernel, and whether it is denied mounts.
"""

import contextlib
import os
import select
import signal
import socket
import sys
import threading

from . import calls, cgroup, wire
from .advice import Advisor
from .channel import Channel
from .identity import Identity
from .memory import Memory
from .namespace import INNER_INIT, OUTER_PROC
from .processes import Processes
from .services import mend_resolv_conf
from .spawn import Launcher

_LONGEST_SLEEP = 3600.0


def main() -> None:
    host, descriptors, *flags = sys.argv[1:]
    workload = [int(number) for number in descriptors.split(",")]
    own_kernel, is_confined = (flag == "1" for flag in flags)
    for descriptor in (*workload, OUTER_PROC, INNER_INIT):
        os.set_inheritable(descriptor, False)
    cgroup.delegate()
    mend_resolv_conf(host)

    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # PID 1 of a namespace gets only the signals that it handles.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)

    def wake_up() -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(wake, b"\0")

    identity, memory = Identity(), Memory(own_kernel)
    launcher, advisor = Launcher(workload, is_confined), Advisor(is_confined, cgroup.is_v1())
    processes = Processes(identity, launcher, memory, advisor, wake_up)
    table = calls.operations(identity, processes, memory)
    listener = _listen()
    while True:
        # If the workload exhausts a resource, the agent must survive, or the sandbox ends.
        with contextlib.suppress(OSError, MemoryError, RuntimeError):
            timeout = min(processes.tend(), _LONGEST_SLEEP)
            ready, _, _ = select.select([woken, listener.fileno(), INNER_INIT], [], [], timeout)
            if INNER_INIT in ready:  # As after `poweroff`. All of the user's processes have ended.
                if own_kernel:
                    os.sync()
                os.write(2, b"The sandbox was shut down from inside.\n")
                os._exit(0)
            if woken in ready:
                os.read(woken, 4096)
            if listener.fileno() in ready:
                _accept(listener, host, table)


def _listen() -> socket.socket:
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):  # Left alone, each grows to megabytes.
        listener.setsockopt(socket.SOL_SOCKET, buffer, wire.CHUNK)
    listener.bind(("", wire.PORT))
    listener.listen(1024)
    return listener


def _accept(listener: socket.socket, host: str, table: calls.Operations) -> None:
    connection, (peer, _) = listener.accept()
    if peer == host:
        threading.Thread(target=calls.serve, args=(Channel(connection), table), daemon=True).start()
    else:
        connection.close()
