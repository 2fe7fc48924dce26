"""The comparison that `make sdk-drift` makes, with the Python SDK that is installed here."""

import shutil
from pathlib import Path

import e2b
import pytest

from tests.drift import sdks, served

PACKAGE = Path(e2b.__file__).parent


def test_all_of_the_installed_sdk_is_served_or_listed():
    assert served.unaccounted(sdks.of_python(PACKAGE)) == []


@pytest.mark.slow
def test_what_an_sdk_adds_or_changes_is_found(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "e2b", ignore=shutil.ignore_patterns("*.pyc"))
    for file, old, new in (
        ("api/client/api/sandboxes/get_sandboxes_metrics.py", "/metrics", "/costs"),
        ("api/client/api/snapshots/get_snapshots.py", "sandbox", "source"),
        ("api/client/models/sandbox_pause_request.py", '"memory"', '"compress"'),
        ("api/client/models/snapshot_info.py", '"names"', '"owners"'),
        ("api/client/models/order_direction.py", '"asc"', '"random"'),
        ("envd/process/process_pb.py", "SIGNAL_SIGTERM\\x10", "SIGNAL_SIGSTOP\\x10"),
    ):
        (package / file).write_text((package / file).read_text().replace(old, new))
    assert set(served.unaccounted(sdks.of_python(package))) >= {
        "GET /sandboxes/costs",
        "GET /snapshots query.sourceID",
        "POST /sandboxes/{}/pause body.compress",
        "GET /snapshots reply.owners",
        "GET /v2/sandboxes query.order=random",
        "RPC /process.Process/SendSignal body.signal=SIGNAL_SIGSTOP #15",
    }
