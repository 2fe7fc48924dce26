"""The web console: a page that calls the native API with its user's key, like any other client.

`site` serves it, and `xterm` fetches the one part that is other people's. The page is in `static/`,
as plain ES modules that need no build:

    main.js     signs in, and shows the page that the address names
    client/     the key, requests, streams, and keeping what is shown fresh
    widgets/    elements that know nothing of sandboxes. All are made by `dom.js`, from text
    pages/      a file for each page, and in `sandbox/` one for each panel of a sandbox's
    styles/     colours, the frame, and the widgets

A page is a function that returns an element. It is given an AbortSignal that fires when the user
leaves, and ties to it all that it starts, except for uploads and downloads.
"""
