"""Makes the Python SDK speak binary protobuf, as the clients generated for Go and Java do.

The SDK has no option for this, but the Connect library beneath it does.
"""

from connectrpc.codec import proto_binary_codec
from connectrpc.compression.gzip import GzipCompression
from e2b.envd import client_async, client_sync

FORMS = ("json", "binary", "binary+gzip")


def switch(monkeypatch, form):
    """Holds for each sandbox object that is made, and makes its calls, before the patch ends."""
    for client in (client_sync, client_async) if form != "json" else ():
        monkeypatch.setattr(client, "ENVD_JSON_CODEC", proto_binary_codec())
        if form == "binary+gzip":
            gzip = GzipCompression()
            compression = {"send_compression": gzip, "accept_compression": (gzip,)}
            monkeypatch.setattr(client, "ENVD_RPC_COMPRESSION", compression)
