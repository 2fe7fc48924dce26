"""Gives variables to the kernels of R and Java, which are not ours and read no request's metadata.

Before a cell whose variables differ from the last one's, a silent cell applies the changes from a
file. So no name or value is ever quoted as code. The file has "NAME=value" to set a variable and
"NAME" to unset it, each ended by a NUL.
"""

from collections.abc import Mapping
from pathlib import Path

from . import environment

# In these, FILE stands for the file's path.
IN_R = """local({
    bytes <- readBin("FILE", "raw", file.size("FILE"))
    ends <- which(bytes == 0)
    changes <- mapply(function(a, b) rawToChar(bytes[a:b]), c(1, ends[-length(ends)] + 1), ends - 1)
    for (change in changes) {
        at <- regexpr("=", change, fixed = TRUE)
        if (at < 0) Sys.unsetenv(change)
        else do.call(Sys.setenv, stats::setNames(list(substring(change, at + 1, 2^30)),
                                                 substring(change, 1, at - 1)))
    }
    # It is a clone, or new. Without its seed, R makes up another.
    if (any(startsWith(changes, "E2B_SANDBOX_ID="))) {
        suppressWarnings(rm(".Random.seed", envir = globalenv()))
    }
})"""
# Java cannot change its environment, so as on E2B, these are system properties.
IN_JAVA = """
for (var change : java.nio.file.Files.readString(java.nio.file.Path.of("FILE")).split("\\0")) {
    var parts = change.split("=", 2);
    if (parts.length == 1) System.clearProperty(change);
    else System.setProperty(parts[0], parts[1]);
}"""


class Assignments:
    def __init__(self, program: str, file: Path) -> None:
        self._program, self._file = program, file
        self._applied: dict[str, str] = {}

    def code_for(self, variables: Mapping[str, str]) -> str | None:
        """Returns what must run before a cell that has these variables, if anything."""
        before, wanted = self._applied, {**environment.read(), **variables}
        changes = [name for name in before if name not in wanted]
        changes += [f"{name}={text}" for name, text in wanted.items() if before.get(name) != text]
        if not changes:
            return None
        self._file.write_text("".join(f"{each}\0" for each in changes), "utf-8", "replace")
        self._applied = wanted
        return self._program.replace("FILE", str(self._file))
