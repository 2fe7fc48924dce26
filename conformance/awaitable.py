"""The sync SDK behind `await`, so that one test body serves both SDKs."""

import inspect

from e2b import CommandHandle, Sandbox, Volume


async def pages_of(paginator):
    """Every page of a paginator of either SDK, which may itself have to be awaited."""
    paginator, pages = await settled(paginator), []
    while paginator.has_next:
        pages.append(await settled(paginator.next_items()))
    return pages


async def settled(result):
    """For a call that is plain in the async SDK, but is awaited through `Awaitable`."""
    return await result if inspect.isawaitable(result) else result


class Awaitable:
    """Wraps a class of the SDK, a sandbox or a part of one. Calls only look async."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if name in ("commands", "files", "git", "pty"):
            return Awaitable(member)
        if not callable(member):
            return member

        async def call(*args, **kwargs):
            result = member(*args, **kwargs)
            is_handle = isinstance(result, Sandbox | CommandHandle | Volume)
            return Awaitable(result) if is_handle else result

        return call
