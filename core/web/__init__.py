"""What the native API and E2B's API share.

routing    declares a route: its method and path, who may call it, and where a cluster sends it
dispatch   serves a request from a table of routes, and supplies each handler's parameters
access     finds out whose key a request carries, and charges the request to that team
http       reads a request's body and headers within limits
exchange   writes a response, whole or as a stream
paging     cuts a list into pages
json_lists sends a long list as it is read
relay      passes a request on to another HTTP server
"""
