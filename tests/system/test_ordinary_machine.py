"""What programs in a sandbox expect of a Linux machine."""

from e2b import PtySize

from tests.harness.marks import slow_on_firecracker
from tests.harness.servers import eventually


@slow_on_firecracker
def test_a_terminal_erases_a_whole_character(server, create):
    sandbox = create(server)
    terminal = sandbox.pty.create(PtySize(24, 80), timeout=0)
    sandbox.pty.send_stdin(terminal.pid, b"exec head -n 1 > typed\n")
    eventually(lambda: sandbox.files.exists("typed"), 120)

    sandbox.pty.send_stdin(terminal.pid, "aé日\x7f\x7fb\n".encode())
    terminal.wait()

    assert sandbox.files.read("typed", "bytes") == b"ab\n"
