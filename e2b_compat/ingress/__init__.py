"""Traffic into a sandbox's own ports: `{port}-{id}.{domain}`, or the two routing headers.

`plane` checks a request's token and passes it on, over a connection that `services` makes.
"""
