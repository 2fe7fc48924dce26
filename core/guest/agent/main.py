"""The agent's entry point and main thread.

The arguments are the host's address, the runtime's name, and two comma-separated lists of open
descriptors. Writing to the first list moves a process into the workload's cgroup, and to the second
into the agent's.
"""

import contextlib
import os
import select
import signal
import socket
import sys
import threading

from . import calls, wire
from .channel import Channel
from .identity import Identity
from .memory import Memory
from .processes import Processes
from .spawn import Launcher

_LONGEST_SLEEP = 3600.0


def main() -> None:
    host, runtime, *lists = sys.argv[1:]
    workload, own = ([int(number) for number in text.split(",")] for text in lists)
    for descriptor in (*workload, *own):
        os.set_inheritable(descriptor, False)
    for descriptor in own:
        os.write(descriptor, b"0")
    os.umask(0o022)

    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # PID 1 gets only the signals that it handles. Children would inherit any that are ignored.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)

    def wake_up() -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(wake, b"\0")

    identity, memory = Identity(), Memory(own_kernel=runtime == "firecracker")
    processes = Processes(identity, Launcher(workload), memory, wake_up)
    table = calls.operations(identity, processes, memory)
    listener = _listen()
    while True:
        # If the workload exhausts a resource, PID 1 must survive, or the sandbox would end.
        with contextlib.suppress(OSError, MemoryError, RuntimeError):
            timeout = min(processes.tend(), _LONGEST_SLEEP)
            ready, _, _ = select.select([woken, listener.fileno()], [], [], timeout)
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
