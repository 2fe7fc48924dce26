"""Secrets: values that a sandbox can use in its requests but can never read.

A sandbox's network policy names a secret by a placeholder in a header. For each request that gets
that header, the egress gateway asks the store to replace the placeholder with the value.

model          a secret, its scope, and the hosts and headers that it is pinned to
placeholders   finding and replacing placeholders in a header's text
store          secrets in the database
vault          the encryption of their values
"""
