"""`python -m tests.drift`, which installs the newest SDKs into the cache."""

import json
import sys
from importlib import metadata

from tests.drift import sdks, served
from tests.harness.environments import Environments

environments = Environments(outside=[])
(site,) = environments.python("e2b-newest", environments.pin("e2b")).glob("lib/*/site-packages")
(python,) = metadata.distributions(name="e2b", path=[site])
modules = environments.node_modules("npm-e2b-typings", "e2b", "typescript@5")
javascript = json.loads((modules / "e2b/package.json").read_text())
node = environments.node_bin / "node"

is_behind = False
for title, lines in (
    (f"Python e2b {python.version}", sdks.of_python(site / "e2b")),
    (f"JavaScript e2b {javascript['version']}", sdks.of_javascript(node, modules)),
):
    count, new = sum(map(served.is_served, lines)), served.unaccounted(lines)
    print(f"{title}: {count} of {len(lines)} routes, fields and values are served.")
    for line in new:
        print(f"  Neither served nor listed: {line}")
    is_behind |= bool(new)
if is_behind:
    sys.exit(f"Serve each of those, or give the reason why not in {served.UNSERVED}.")
