"""The API of envd, E2B's daemon inside a sandbox. Here the server answers it, and no envd runs.

`plane` checks a request's token or its URL's signature (`signatures`), and picks the handler.
`process` and `filesystem` are services in the Connect protocol (`rpc`, `envelopes`,
`large_input`), whose messages come in one of several `forms` (`codecs`, `schema`, `gzip`). `files`
is plain HTTP (`multipart`). They all call a `Guest`, and none buffers a stream.
"""
