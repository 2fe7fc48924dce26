"""What each release stored in PostgreSQL and a bucket, today's cluster opens whole."""

import contextlib
import functools
import os
import tarfile
from pathlib import Path

import obstore
import pytest

from tests.harness import belongings, stores
from tests.harness.cluster import Cluster
from tests.harness.hosts import ThisMachine
from tests.harness.ledger import NO_POOLS
from tests.harness.releases import RELEASES
from tests.harness.servers import eventually
from tests.harness.stored import (
    STILL_PLAIN,
    STORED,
    read_json,
    todays_base_image,
    use_the_stored_key,
)

HERE = ThisMachine()


def fill(s3, archive):
    def put(key, content):
        # SeaweedFS holds some writes back in its first 15 s, and this client does not retry.
        with contextlib.suppress(obstore.exceptions.GenericError):
            return obstore.put(s3.store, key, content)

    with tarfile.open(archive) as objects:
        for each in filter(tarfile.TarInfo.isfile, objects):
            key, content = each.name.removeprefix("./"), objects.extractfile(each).read()
            eventually(functools.partial(put, key, content), 120)


def lend_base_image(node, cluster):
    """Its object was cut from the bucket. A node that has a blob of that name never asks for it."""
    ((digest,),) = cluster.postgres.query(
        "SELECT DISTINCT manifest -> 'files' ->> 'template.ext4' FROM objects WHERE kind = 'builds'"
    )
    blobs = Path(node.data_dir, "store/blobs")
    if not (blobs / digest).exists():
        (blobs / digest).mkdir()
        os.link(blobs / todays_base_image().digest / "root.ext4", blobs / digest / "root.ext4")


@pytest.mark.parametrize("release", RELEASES)
def test_records_and_a_bucket(release, outside, internet):
    stored = STORED / release / "cluster"
    with contextlib.ExitStack() as stack:
        postgres, s3 = (stack.enter_context(run(outside)) for run in (stores.postgres, stores.s3))
        postgres.query((stored / "records.sql").read_text())
        fill(s3, stored / "bucket.tar.xz")
        cluster = Cluster(stack, postgres, s3, "container", NO_POOLS)
        use_the_stored_key(cluster)
        node, replica = cluster.add("node", host=HERE), cluster.add("api", host=HERE)
        stack.callback(node.stop, "KILL")  # Or it would first store what it runs.
        node.start()
        lend_base_image(node, cluster)
        replica.start()
        cluster.use(cluster.space("env"))
        eventually(lambda: cluster.capacity().get("nodes"))
        # Only the object that was cut from the bucket cannot be encrypted.
        plain = "SELECT kind FROM objects WHERE sealed IS NULL AND sha256 IS NOT NULL"
        eventually(lambda: postgres.query(plain) == [("blobs",)], 120)
        assert not any(map(postgres.query, STILL_PLAIN))
        belongings.check_recovered(cluster, internet, read_json(stored / "inventory.json"))
