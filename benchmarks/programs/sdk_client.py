"""One side of a comparison between transports: the Python SDK, with a sandbox of its own.

It reads the name of an operation from each line of its input, and prints the seconds that it took.
The E2B_* variables name its server. With `only-http2` it offers the server nothing else.
"""

import functools
import os
import sys

from e2b import Sandbox
from e2b.api import client_sync
from pyqwest import HTTPVersion, SyncHTTPTransport

from conformance.bench import measures

size = int(sys.argv[1])
if "only-http2" in sys.argv:
    vars(client_sync)["SyncHTTPTransport"] = lambda **options: SyncHTTPTransport(
        **options | {"http_version": HTTPVersion.HTTP2}
    )
with Sandbox.create(timeout=3600) as sandbox:
    measures.write_text(sandbox, size)
    operations = {
        "command": functools.partial(sandbox.commands.run, "true"),
        "upload": functools.partial(measures.upload, sandbox, os.urandom(size * measures.MIB)),
        "download": functools.partial(measures.download, sandbox, size),
        "output": functools.partial(measures.print_text, sandbox, size),
    }
    for line in sys.stdin:
        print(measures.timed(operations[line.strip()])[0], flush=True)
