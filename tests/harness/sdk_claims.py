"""What the project says that it has done about each member of the SDKs."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
USED = ROOT / "tests/harness/sdk_used.toml"
HEADING = "## SDK members without a case"


def with_a_case(server):
    """`server` is "plain" or a public template. `test_conformance.py` holds this to a real run."""
    return {
        f"{owner}.{name}" if owner[0].isupper() or "." in owner else name
        for owner, names in tomllib.loads(USED.read_text()).get(server, {}).items()
        for name in names.split()
    }


def with_a_row():
    """Each name in the table's first column. A bare `.name` belongs to the class before it."""
    section = (ROOT / "docs/compatibility.md").read_text().split(HEADING)[1].split("\n## ")[0]
    names = set()
    for cell in re.findall(r"^\|(.+?)\|", section, re.MULTILINE):
        owner = ""
        for name in re.findall(r"`([\w.]+)`", cell):
            names.add(name := owner + name if name.startswith(".") else name)
            owner = name.rpartition(".")[0]
    return names


def async_twin(name):
    return re.sub(r"^(e2b_code_interpreter\.)?", r"\g<0>Async", name)
