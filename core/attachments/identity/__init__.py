"""Workload identity: signed tokens that say which sandbox a request comes from.

A sandbox is created with the names and audiences of its `tokens`. The `attachment` has the `issuer`
sign one when the gateway meets its placeholder, so no token ever enters the guest.
"""
