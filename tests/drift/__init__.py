"""Compares the newest published SDKs with what the server serves. Run `make sdk-drift`.

`sdks` reads what an SDK can send and expects, as lines such as these:

    POST /v2/sandboxes
    POST /v2/sandboxes body.network.allowOut
    GET /v2/sandboxes query.state=paused
    GET /sandboxes/{} reply.lifecycle.onTimeout
    RPC /process.Process/Start body.process.cmd #1 string

`served` says whether the server has each. What it lacks must be in `unserved.toml`, with a reason.
"""
