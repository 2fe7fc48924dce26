"""Builds templates. Nothing that a team supplies is run, parsed or unpacked on the host.

`service` accepts requests and runs a `builder` for each. The builder turns a `recipe` into actions,
expanding its `variables` and their `patterns`, and runs them in a `build_sandbox`. That is an
ordinary sandbox behind the gateway, except that it has no record. `pull` fetches the starting
image, `uploads` holds the files to copy, and `logs` keeps the output. The disk after each action
is cached in `layers`, and the last layer becomes the template.

`public/` has the recipes that come with the server. `on_demand` has each built when it is first
wanted, by a `public_builder`, which shares the result with other servers through the `disk_cache`.
"""
