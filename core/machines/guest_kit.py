"""What every sandbox needs besides its template: the tools disk, and a microVM's kernel.

The tools disk holds the kernel's modules and the agent. The agent brings its own Python and C
library, so that it runs in any image. All of it comes from Debian's packages.
"""

import itertools
import lzma
import shutil
import struct
from collections.abc import Iterable
from pathlib import Path

from core.guest import RUNC_SCRIPT, SYSTEMD_SCRIPT, TRUST_SCRIPT, agent
from core.guest.agent import trust
from core.host import debian, ext4, programs, progress
from core.host.cache import Artifact, Cache, Entry
from core.network import link

TOOLS = "/run/space"  # Where a guest sees the tools disk.
TRUST_COMMAND = f"{TOOLS}/bin/use-system-trust"
SPARE_FILE = f"{TOOLS}/spare"  # It is empty. A file that is to be moved may be mounted on it.
AGENT_ENV = {"LC_ALL": "C", "MALLOC_ARENA_MAX": "1"}

_PACKAGES = ("python3-minimal", "libpython3-stdlib", "libgcc-s1", "busybox-static", "kmod")
_COMPILER = "tcc"  # It compiles the agent's two C files, and is a single small program.
_KERNEL_PACKAGE = "linux-image-cloud-amd64"
_LIBRARIES = (
    "libc.so.6",
    "libm.so.6",
    "libz.so.1",
    "libexpat.so.1",
    "libffi.so.8",
    "libgcc_s.so.1",
)
_SYSTEM_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_MODPROBE = f"""#!{TOOLS}/bin/busybox sh
exec {TOOLS}/bin/busybox chroot {TOOLS} /bin/busybox modprobe "$@"
"""


def init_command(
    workload_files: Iterable[int],
    agent_files: Iterable[int],
    *,
    own_kernel: bool,
    is_confined: bool = False,
    proc_mounts: Iterable[tuple[str, str]] = (),
) -> list[str]:
    """Returns a sandbox's first command line, which `init.c` explains."""
    workload, own = (",".join(map(str, files)) for files in (workload_files, agent_files))
    flags = f"{own_kernel:d}", f"{is_confined:d}"
    program = "from space_agent.main import main; main()"
    return [
        *(f"{TOOLS}/bin/init", workload, own, *flags, *itertools.chain(*proc_mounts), ""),
        *(*_python(TOOLS), "-Bc", program, link.HOST_ADDRESS, workload, *flags),
    ]


def _python(tools: str) -> list[str]:
    return [*_loader(tools), f"{tools}/bin/interpreter", "-I", "-S", "-X", "utf8"]


def _loader(tools: str | Path) -> list[str]:
    return [f"{tools}/lib/space-agent", "--inhibit-cache", "--library-path", f"{tools}/lib"]


class GuestKit:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.parts = cache.entry("guest-parts", _recipe(), _build_parts)
        self.kernel = self.parts.artifact("vmlinux")  # An ELF file, which Firecracker needs.
        (self.modules,) = (self.parts.path / "tools/lib/modules").iterdir()

    def tools_disk(self) -> Artifact:
        files = Path(agent.__file__).parent.iterdir()
        sources = sorted(each for each in files if each.suffix in (".py", ".c", ".h"))
        texts = [*map(Path.read_text, sources), *_scripts().values()]
        recipe = [self.parts.identity, *_recipe(), *texts]
        entry = self._cache.entry("tools", recipe, lambda d: _build_tools(d, self.parts, sources))
        return entry.artifact("tools.ext4")

    def initrd(self, name: str, script: str, modules: Iterable[str]) -> Artifact:
        """Builds a busybox initrd that runs `script`. /modules has `modules` in load order."""
        files = self._with_dependencies(modules)

        def build(directory: Path) -> None:
            root = directory / "root"
            (root / "modules").mkdir(parents=True)
            for index, file in enumerate(files):
                module = root / "modules" / f"{index:02}-{file.stem}"
                module.write_bytes(lzma.decompress(file.read_bytes()))
            busybox = shutil.copy(self.parts.path / "tools/bin/busybox", root)
            (root / "init").write_text(script)
            (root / "init").chmod(0o755)
            names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
            archive = programs.run(busybox, "cpio", "-oH", "newc", stdin=names.encode(), cwd=root)
            (directory / "initrd").write_bytes(archive)
            shutil.rmtree(root)

        recipe = [self.parts.identity, script, *(file.name for file in files)]
        return self._cache.entry(name, recipe, build).artifact("initrd")

    def _with_dependencies(self, modules: Iterable[str]) -> list[Path]:
        needs = {}
        for line in (self.modules / "modules.dep").read_text().splitlines():
            file, *dependencies = line.replace(":", " ").split()
            needs[Path(file).name.partition(".")[0]] = [*reversed(dependencies), file]
        return list(dict.fromkeys(self.modules / f for name in modules for f in needs[name]))


def _recipe() -> list[str]:
    packages = (_KERNEL_PACKAGE, _COMPILER, *_PACKAGES)
    return [debian.SUITE, *packages, *_LIBRARIES, _MODPROBE, *_python(TOOLS)]


def _scripts() -> dict[str, str]:
    variables = " ".join(map("=".join, trust.ENV.items()))
    return {
        Path(TRUST_COMMAND).name: TRUST_SCRIPT.read_text(),
        "boot-systemd": SYSTEMD_SCRIPT.read_text().replace("@TRUST_ENV@", variables),
        "docker/runc": RUNC_SCRIPT.read_text().replace("@TRUST_NAMES@", " ".join(trust.ENV)),
    }


def _build_parts(directory: Path) -> None:
    root, tools = directory / "root", directory / "tools"
    with progress.step("Fetching the guest's kernel and tools") as report:
        debian.bootstrap(root, "extract", (*_PACKAGES, _KERNEL_PACKAGE, _COMPILER), report)
        (kernel,) = root.glob("boot/vmlinuz-*")
        shutil.copy(kernel, directory / "vmlinuz")
        (directory / "vmlinux").write_bytes(_unpack_kernel(kernel.read_bytes()))
        _gather_tools(root, tools, release=kernel.name.removeprefix("vmlinuz-"))
        shutil.copy(tools / "bin/interpreter", directory)  # The entry's identity must cover it.
        shutil.copy(root / "usr/bin" / _COMPILER, directory)
        shutil.rmtree(root)


def _unpack_kernel(image: bytes) -> bytes:
    """Decompresses a bzImage's payload, leaving out the last four bytes, which give its size."""
    protected_mode = (image[0x1F1] + 1) * 512
    offset, length = struct.unpack_from("<II", image, 0x248)
    start = protected_mode + offset
    return programs.run("zstd", "--decompress", "--stdout", stdin=image[start : start + length - 4])


def _gather_tools(root: Path, tools: Path, release: str) -> None:
    for name in ("bin", "lib"):
        (tools / name).mkdir(parents=True)
    for name in ("lib", "lib64"):
        if not (root / name).exists():
            (root / name).symlink_to(f"usr/{name}")
    programs.run("chroot", root, "/usr/sbin/depmod", release)
    (root / "usr/lib/modules").rename(tools / "lib/modules")
    (library,) = root.glob("usr/lib/python3.*")
    library.rename(tools / "lib" / library.name)

    # These names avoid "python", so that a user's `pgrep -f python` does not find the agent.
    shutil.copy(root / "usr/bin" / library.name, tools / "bin/interpreter")
    shutil.copy(root / "usr/bin/busybox", tools / "bin")
    (tools / "bin/modprobe").write_text(_MODPROBE)
    for name in _LIBRARIES:
        shutil.copy(root / _SYSTEM_LIBRARIES / name, tools / "lib")
    # No option stops the loader from preloading the image's libraries, so patch out the path.
    code = (root / _SYSTEM_LIBRARIES / "ld-linux-x86-64.so.2").read_bytes()
    patched = code.replace(b"/etc/ld.so.preload\0", b"/dev/null/.preload\0")
    (tools / "lib/space-agent").write_bytes(patched)
    for program in ("bin/modprobe", "lib/space-agent"):
        (tools / program).chmod(0o755)


def _build_tools(directory: Path, parts: Entry, sources: Iterable[Path]) -> None:
    tree = directory / "tools"
    shutil.copytree(parts.path / "tools", tree, symlinks=True)
    (library,) = tree.glob("lib/python3.*")
    (library / "space_agent").mkdir()
    for source in sources:
        shutil.copyfile(source, library / "space_agent" / source.name)
    for name in ("init", "launch"):
        compiler = (*_loader(tree), str(parts.path / _COMPILER), "-nostdlib", "-static")
        programs.run(*compiler, "-o", tree / "bin" / name, f"{name}.c", cwd=library / "space_agent")
        (tree / "bin" / name).chmod(0o755)
    for name, script in _scripts().items():
        (tree / "bin" / name).parent.mkdir(exist_ok=True)
        (tree / "bin" / name).write_text(f"#!{TOOLS}/bin/busybox sh\n{script}")
        (tree / "bin" / name).chmod(0o755)
    (tree / Path(SPARE_FILE).name).touch()
    # Importing leaves bytecode for exactly the modules that the agent uses.
    imports = "import shutil, space_agent.main, space_agent.inotify"
    programs.run("chroot", directory, *_python("/tools"), "-c", imports)
    ext4.create(directory / "tools.ext4", tree, journal=False)
    shutil.rmtree(tree)
