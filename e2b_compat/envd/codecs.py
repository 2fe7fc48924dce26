"""The two encodings of an RPC's messages: JSON and binary protobuf.

A handler knows neither. It is given a Struct, and returns a dict with the keys of the JSON.
"""

import abc
import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from core.model.errors import InvalidRequest, TooLarge
from core.web import http, json_lists
from e2b_compat.envd import schema

T = TypeVar("T")

MAX_ITEMS = 100_000  # Of a list or a map in a request.
# Of a binary request that has no input in it. Two bytes can make the parser allocate sixteen.
MAX_BINARY = 4 * 2**20

Reply = Mapping[str, object]


class Listing(NamedTuple):
    """A reply that is one list, of a length that the guest chooses. It is sent as it is read."""

    field: str
    batches: AsyncGenerator[Sequence[Any], None]
    render: Callable[[Any], Reply]


class Codec(abc.ABC):
    name: str  # As it appears in a content type.

    @abc.abstractmethod
    def decode(self, payload: bytes | bytearray, shape: type[T]) -> T: ...

    @abc.abstractmethod
    def encode(self, reply: Reply) -> bytes: ...

    @abc.abstractmethod
    def encode_listing(self, listing: Listing) -> AsyncGenerator[bytes, None]: ...

    @abc.abstractmethod
    def int64(self, number: int) -> object:
        """What a reply must hold for a field of that type."""


class Json(Codec):
    name = "json"

    def decode(self, payload: bytes | bytearray, shape: type[T]) -> T:
        return http.parse_json(payload, shape)

    def encode(self, reply: Reply) -> bytes:
        return msgspec.json.encode(reply)

    def encode_listing(self, listing: Listing) -> AsyncGenerator[bytes, None]:
        return json_lists.pieces(listing.batches, listing.render, {listing.field: json_lists.HERE})

    def int64(self, number: int) -> object:
        return str(number)


class Binary(Codec):
    name = "proto"

    def __init__(self, path: str) -> None:
        self._request, self._reply = schema.METHODS[path]
        self._takes_input = path.endswith("Input")

    def decode(self, payload: bytes | bytearray, shape: type[T]) -> T:
        if len(payload) > MAX_BINARY and not self._takes_input:
            raise TooLarge(f"a binary message is over the limit of {MAX_BINARY // 2**20} MiB")
        try:
            return msgspec.convert(_as_dict(self._request.FromString(bytes(payload))), shape)
        except (DecodeError, msgspec.ValidationError) as error:
            raise InvalidRequest(f"invalid request body: {error}") from None

    def encode(self, reply: Reply) -> bytes:
        return self._reply(**reply).SerializeToString()

    async def encode_listing(self, listing: Listing) -> AsyncGenerator[bytes, None]:
        """Protobuf reads several messages in a row as one, with their lists joined."""
        async with contextlib.aclosing(listing.batches) as batches:
            async for batch in batches:
                yield self.encode({listing.field: list(map(listing.render, batch))})

    def int64(self, number: int) -> object:
        return number


def _as_dict(message: Message) -> dict[str, object]:
    return {field.name: _as_builtin(field, value) for field, value in message.ListFields()}


def _as_builtin(field: FieldDescriptor, value: Any) -> object:
    if not field.is_repeated:
        return _as_dict(value) if field.message_type else value
    if len(value) > MAX_ITEMS:
        raise InvalidRequest(f"{field.name} may have {MAX_ITEMS} items at most")
    return dict(value) if field.message_type else list(value)  # No request has a list of messages.
