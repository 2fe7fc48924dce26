"""The data workers, which serve commands, files and ports on the other cores of a large host.

The server accepts each connection and deals it to a worker. A worker serves the requests for
sandboxes that are awake, and checks their tokens itself. It forwards all others to the server.

    supervisor  runs the workers, deals connections to them, and lends them sandboxes
    main        a worker's process
    loan        a sandbox as a worker has it, until the server recalls it
    messages    what the server and a worker say to each other
    sockets     passing a connection from one process to another
    forwarding  both ends of a request that a worker passes on to the server
"""
