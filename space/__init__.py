"""The `space` program, which puts the parts in `core` and `e2b_compat` together.

cli                   the commands, which `space_sandbox.py` starts
settings, records     loading the settings, and finding the database and keys that they name
host                  checking and preparing this machine
wiring                building the engine and the APIs from their parts
server, cluster       the server of a single machine, and the two roles of a cluster
links                 the connections between those two roles
app                   telling apart the kinds of request that arrive on the one port
port, tls             listening on that port
workers               the processes that share the traffic into sandboxes, on a large host
protocol, http2       the two versions of HTTP that it speaks
floods                what ends a connection that sends HTTP/2's frames for no purpose
migration             the report of `space run`
"""
