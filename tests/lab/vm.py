"""The running lab."""

import contextlib
import shlex
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from core.host import programs
from tests.harness.hosts import Host

# From the range that is set aside for documentation. Only the sealed namespace has the link.
OUTSIDE, INSIDE, SHELL_PORT = "192.0.2.1", "192.0.2.2", 7001
FIRECRACKER, OLDER_FIRECRACKER = "/lab/firecracker", "/lab/older-firecracker"
BOOT_SECONDS = 180
END = "lab-exit-status:"


class Lab(Host):
    address = INSIDE
    space = "space"
    python = "/usr/bin/env -S PYTHONPATH=/lab/project python3"
    scratch = "/lab"
    cache_dir = "/lab/cache"
    # One vCPU and little memory, because every instruction and page is emulated twice over.
    serve_flags = (
        *("--cache-dir", cache_dir, "--firecracker-dir", FIRECRACKER),
        *("--cpus", "1", "--memory", "512MiB", "--start-timeout", "240"),
        *("--busy-timeout", "200", "--dedicated-disk", "on"),
        *("--max-pool-size", "0"),  # Refills would take that one vCPU from the tests.
    )

    def __init__(self, command, console):
        self._command, self._console = command, console

    def boot(self):
        with self._console.open("a") as output:
            self._qemu = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        deadline = time.monotonic() + BOOT_SECONDS
        while self._qemu.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return self.sh("test -c /dev/kvm")
            time.sleep(0.3)
        raise AssertionError(f"The lab did not boot:\n{self._console.read_text(errors='replace')}")

    def switch_off(self):
        self._qemu.kill()
        self._qemu.wait()

    def reset(self):
        """Of /lab, only what had left the page cache is kept. The tests' files are put back."""
        kept = self.sh("cd /; find tmp etc/resolv.conf -type f | tar -czT - | base64 -w0")
        self.switch_off()
        # Clients would find out only at their next request that their pooled connections are dead.
        programs.run("ss", "--tcp", "--kill", "dst", INSIDE)
        self.boot()
        self.sh(f"echo {kept} | base64 -d | tar -xzC /")
        return True

    def run(self, script):
        with socket.create_connection((INSIDE, SHELL_PORT), timeout=5) as shell:
            shell.settimeout(600)
            # A daemon that the script starts keeps the connection open, so mark the end.
            command = f"sh -c {shlex.quote(script)} < /dev/null 2>&1; echo {END}$?\n"
            shell.sendall(command.encode())
            lines = []
            for line in shell.makefile(errors="replace"):
                output, ended, status = line.partition(END)
                lines.append(output)
                if ended:
                    return int(status), "".join(lines)
        raise ConnectionError("the lab hung up")


@contextlib.contextmanager
def running(images):
    with tempfile.TemporaryDirectory(prefix="space-lab-", dir="/var/tmp") as scratch:
        disk, console = Path(scratch, "work.btrfs"), Path(scratch, "console")
        images.make_work_disk(disk)
        tap = f"tuntap add lab mode tap\naddress add {OUTSIDE}/24 dev lab\nlink set lab up"
        programs.run("ip", "-batch", "-", stdin=tap.encode())
        lab = Lab(_command(images, disk), console)
        try:
            lab.boot()
            yield lab
        finally:
            lab.switch_off()
            programs.run("ip", "link", "delete", "lab")
            print("The lab's console:", console.read_text(errors="replace")[-4000:])


def _command(images, disk):
    boot = "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0 net.ifnames=0"
    libraries, shared = images.qemu / "usr/lib/x86_64-linux-gnu", images.qemu / "usr/share"
    return [
        *("setpriv", "--pdeathsig", "KILL"),
        *("env", f"QEMU_MODULE_DIR={libraries}/qemu", libraries / "ld-linux-x86-64.so.2"),
        *("--library-path", libraries, images.qemu / "usr/bin/qemu-system-x86_64"),
        *("-L", shared / "qemu", "-L", shared / "seabios", "-M", "q35", "-accel", "tcg"),
        # Linux would use these three features for speed, and emulated they are the slower way.
        *("-cpu", "max,-erms,-fsrm,-la57", "-m", "4096"),
        *("-smp", "1"),  # With a second CPU, the lab's kernel panics while it patches its own code.
        *("-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", images.kernel, "-initrd", images.initrd),
        *("-append", f"{boot} lab_address={INSIDE} lab_router={OUTSIDE} lab_port={SHELL_PORT}"),
        *("-drive", f"file={images.root},format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
        *("-netdev", "tap,id=link,ifname=lab,script=no,downscript=no"),
        *("-device", "virtio-net-pci,netdev=link,romfile="),
    ]
