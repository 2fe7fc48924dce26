"""The MCP gateway as it runs in a sandbox. The host copies this folder and never imports it.

`command` is the program `mcp-gateway`, which the SDK runs. It has `config` check the request
against `servers.toml`, and leaves a `daemon` behind.

The daemon keeps one `upstream` process for each server, once `installing` has fetched it. `merging`
presents them as one server, which `own_url` makes reachable from inside the sandbox.
"""
