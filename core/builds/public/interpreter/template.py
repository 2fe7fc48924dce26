"""The recipe for `code-interpreter-v1`, an ordinary template whose files are in `guest`."""

import hashlib
import io
import tarfile
from pathlib import Path

from core.builds.recipe import Recipe, Step

NAME = "code-interpreter-v1"
PORT = 49999
MEMORY_MB = 2048
ADVICE = f"The operator builds it, once, with: space templates build {NAME}"

_HOME = "/opt/interpreter"


def archive() -> tuple[str, bytes]:
    """Returns the hash and bytes of a reproducible tar of `guest`, so that rebuilds are cached."""
    root, buffer = Path(__file__).with_name("guest"), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path in sorted(root.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                member = tarfile.TarInfo(str(path.relative_to(root)))
                member.size = len(content := path.read_bytes())
                tar.addfile(member, io.BytesIO(content))
    return hashlib.sha256(buffer.getvalue()).hexdigest(), buffer.getvalue()


def recipe(digest: str, *, force: bool) -> Recipe:
    return Recipe(
        parent="base",
        steps=[
            Step("COPY", [".", _HOME, "root"], digest),
            Step("RUN", [f"bash {_HOME}/install.sh", "root"]),
        ],
        start=f"exec sudo --preserve-env bash {_HOME}/start.sh",
        ready=f"curl -fs http://127.0.0.1:{PORT}/health",
        force=force,
    )
