"""The files in `tests/stored`, and what stands in for the parts that were cut from them."""

import json
from pathlib import Path

from core.templates.base import base_template
from tests.harness.cache import CACHE

STORED = Path(__file__).parents[1] / "stored"
CLUSTER_KEY = "made-for-these-tests-and-protects-nothing"
STILL_PLAIN = (
    "SELECT id FROM sandboxes WHERE CAST(env AS TEXT) != '{}' OR CAST(egress AS TEXT) != '{}'",
    "SELECT id FROM builds WHERE status = 'ready' AND id NOT IN (SELECT id FROM build_variables)",
    "SELECT id FROM secrets WHERE sealed IS NOT NULL AND key_id IS NULL",
)


def read_json(file):
    return json.loads(file.read_text())


def todays_base_image():
    return base_template(CACHE).image


def refill_base_image(server):
    """Writes into the hollow file, so a checkpoint has the image only if its link was kept."""
    (hollow,) = Path(server.data_dir).glob("store/blobs/*/root.ext4")
    server.host.sh(f"cp --sparse=always {todays_base_image().path} {hollow}")


def use_the_stored_key(cluster):
    """Before any of its processes is added."""
    cluster.variables += f" SPACE_CLUSTER_KEY={CLUSTER_KEY}"
