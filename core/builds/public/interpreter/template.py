"""The recipe for `code-interpreter-v1`. The slow steps come first, so that they stay cached."""

from pathlib import Path

from core.builds.public.template import Copy, PublicTemplate, apt

PORT = 49999

_GUEST, _HOME = Path(__file__).with_name("guest"), "/opt/interpreter"

INTERPRETER = PublicTemplate(
    "code-interpreter-v1",
    "The code interpreter: Python, JavaScript, TypeScript, R, Java and Bash",
    [
        apt("r-cran-irkernel", "r-recommended", "default-jdk-headless", "fonts-noto-cjk"),
        apt("chromium-headless-shell"),  # Plotly draws its static images in it.
        Copy(_GUEST / "requirements.txt", _HOME),
        Copy(_GUEST / "install_packages.sh", _HOME),
        f"bash {_HOME}/install_packages.sh",
        Copy(_GUEST, _HOME),
        f"bash {_HOME}/install.sh",
    ],
    start=f"exec sudo --preserve-env bash {_HOME}/start.sh",
    ready=f"curl -fs http://127.0.0.1:{PORT}/health",
)
