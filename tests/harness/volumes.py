"""Volumes on a server or a cluster, and programs that use them."""

import shlex
import uuid

from e2b import Volume

from tests.harness.native import ok

# Adds rows until its own are all there, so it can be started again after it was killed.
_WRITER = """
import sqlite3, sys, time
db = sqlite3.connect("/v/db", timeout=3000, isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS rows (writer, number)")
(done,) = db.execute("SELECT count(*) FROM rows WHERE writer = ?", sys.argv[1:2]).fetchone()
for number in range(done, int(sys.argv[2])):
    db.execute("INSERT INTO rows VALUES (?, ?)", (sys.argv[1], number))
    open(f"/v/{sys.argv[1]}.{number // 10}", "w").close()
    time.sleep(0.005)
open(f"/v/{sys.argv[1]}.done", "w").close()
"""


class Files:
    """A new volume. Its methods are those of the SDK's, sent to the right server."""

    def __init__(self, endpoint, size_mb=None, name=None):
        self.name, self._endpoint = name or uuid.uuid4().hex, endpoint
        if name is None:
            ok(endpoint.api.post("/v1/volumes", json={"name": self.name, "size_mb": size_mb}))
        self.id = self.record()["id"]
        self.volume = Volume.connect(self.id, **endpoint.options)

    def __getattr__(self, method):
        options = {"api_url": self._endpoint.url, "request_timeout": 240}
        return lambda *words, **more: getattr(self.volume, method)(*words, **more, **options)

    def record(self):
        return ok(self._endpoint.api.get(f"/v1/volumes/{self.name}"))

    def copy(self, kind):
        """`kind` is snapshots or clones."""
        body = {"name": uuid.uuid4().hex}
        ok(self._endpoint.api.post(f"/v1/volumes/{self.name}/{kind}", json=body))
        return Files(self._endpoint, name=body["name"])

    @property
    def mounted(self):
        """The arguments of a create that mounts it at /v."""
        return {"volume_mounts": {"/v": self.name}}


def start_writer(sandbox, name, rows):
    command = f"python3 -c {shlex.quote(_WRITER)} {name} {rows}"
    sandbox.commands.run(f"setsid {command} >> /v/errors 2>&1 < /dev/null &")
