"""The web console: a page that calls the native API with its user's key, like any other client.

`site` serves the page, together with xterm.js, which `core.admin.xterm` fetches. `tunnel` carries
its streams over WebSockets. The page is in `static/`, as plain ES modules that need no build:

    main.js     signs in, and shows the page that the address names
    client/     the key, requests, streams, and keeping what is shown fresh
    widgets/    elements that know nothing of sandboxes. All are made by `dom.js`, from text
    pages/      a file for each page, or a folder for one with several parts. `listing.js` and
                `changing.js` are what the pages share that list and change things
    styles/     colours, the frame, the widgets, and the parts of single pages

A page is a function that returns an element. It is given an AbortSignal that fires when the user
leaves, and that signal cancels everything the page started, except for uploads and downloads.
"""
