"""`python -m tests.fuzz TARGET [SECONDS]`, which needs Atheris."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["core", "e2b_compat", "space", "python_multipart", "dns"]):
    from tests.fuzz import targets

name, seconds = sys.argv[1], sys.argv[2] if sys.argv[2:] else "600"
target, seeds = targets.ALL[name]
targets.FOUND.mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(seeds):
        Path(corpus, str(number)).write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={targets.FOUND}/{name}-"]
    atheris.Setup([sys.argv[0], corpus, "-print_final_stats=1", "-max_len=4096", *options], target)
    atheris.Fuzz()
