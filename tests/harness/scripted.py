"""A stream whose peer sends the given chunks and then hangs up."""

from core.network.streams import Stream


class Script(Stream):
    def __init__(self, *chunks):
        self._chunks, self.sent = iter([each for each in chunks if each]), b""

    async def receive(self):
        return self.take_unread() or next(self._chunks, b"")

    async def send(self, data):
        self.sent += data

    async def send_eof(self):
        pass
