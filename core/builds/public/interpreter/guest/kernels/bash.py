"""A Jupyter kernel for Bash, with a run's variables and fresh randomness in each clone."""

import re
import shlex
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel

from ..environment import CloneWatch
from .shell import Shell

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")  # Bash can set no other.
_ENDED = "The shell has exited. The next cell gets a new one, without this one's state.\n"


class BashKernel(Kernel):
    implementation = banner = "space-bash"
    implementation_version = "1"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.language_info = {"name": "bash"}
        self._bash: Shell | None = None
        # Bash shares our process group and gets SIGINT itself. Avoid SIG_IGN, which it inherits.
        signal.signal(signal.SIGINT, lambda *_: None)

    def pre_handler_hook(self) -> None:
        """Overrides the hook that would replace the SIGINT handler."""

    post_handler_hook = pre_handler_hook

    async def do_execute(self, code: str, **_: Any) -> dict[str, Any]:
        if self._bash is None or self._bash.has_ended:
            script_file = Path(IPKernelApp.instance().connection_file).with_name("cell")
            self._bash, self._clone_watch = Shell(script_file, self._send_output), CloneWatch()
        if changes := self._clone_watch.changes():
            await self._bash.run(f"{_assignments(changes)}\nRANDOM=$SRANDOM")
        variables = self.get_parent()["metadata"].get("variables", {})
        if names := " ".join(filter(_NAME.fullmatch, variables)):
            save = f"__before=$(declare -p {names} 2> /dev/null)"
            await self._bash.run(f"{save}\n{_assignments(variables)}")
        status = await self._bash.run(code)
        if names:
            await self._bash.run(f'unset {names}; eval "${{__before-}}"; unset __before')
        if self._bash.has_ended:
            self._send_output("stderr", _ENDED)

        reply = {"status": "ok", "execution_count": self.execution_count}
        if status == 0:
            return reply
        error = {"ename": "ExitStatus", "evalue": str(status), "traceback": []}
        self.send_response(self.iopub_socket, "error", error)
        return {**reply, **error, "status": "error"}

    def _send_output(self, stream: str, text: str) -> None:
        self.send_response(self.iopub_socket, "stream", {"name": stream, "text": text})


def _assignments(changes: Mapping[str, str | None]) -> str:
    return "\n".join(
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in changes.items()
        if _NAME.fullmatch(name)
    )


if __name__ == "__main__":
    IPKernelApp.launch_instance(kernel_class=BashKernel)
