"""Lists come a page at a time.

A cursor names the last item of a page and not an offset, so a deletion makes no page skip an item.
"""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Struct

from core.model.errors import InvalidRequest
from core.web.routing import Strict

T = TypeVar("T")
Found = TypeVar("Found")

Position = tuple[int, str]  # In a list that is ordered by a time and then by an id.


def parse_position(text: str) -> Position | None:
    match = re.fullmatch(r"([0-9]{1,15})\.([a-z0-9]{1,63})", text)
    return (int(match[1]), match[2]) if match else None


def cut(
    found: Sequence[Found],
    size: int,
    render: Callable[[Found], T],
    cursor: Callable[[Found], object],
) -> tuple[list[T], str | None]:
    """Returns a page and the next one's cursor. If there is one, `found` is longer than `size`."""
    following = str(cursor(found[size - 1])) if len(found) > size else None
    return list(map(render, found[:size])), following


class Page(Struct, Generic[T]):
    items: list[T]
    next: Annotated[str | None, Meta(description="The `cursor` of the next page, if any.")] = None


class Paged(Strict):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Annotated[str, Meta(max_length=2048, description="The last page's `next`.")] = ""

    @property
    def position(self) -> Position | None:
        return self._checked(parse_position(self.cursor))

    @property
    def number(self) -> int | None:
        """The cursor of a log, which is the number of a line."""
        return self._checked(int(self.cursor) if re.fullmatch("[0-9]{1,18}", self.cursor) else None)

    def page(
        self,
        found: Sequence[Found],
        render: Callable[[Found], T],
        cursor: Callable[[Found], object],
    ) -> Page[T]:
        return Page(*cut(found, self.limit, render, cursor))

    def _checked(self, parsed: T | None) -> T | None:
        if self.cursor and parsed is None:
            raise InvalidRequest("cursor is not one that this server gave out")
        return parsed


class Searched(Paged):
    search: Annotated[str, Meta(max_length=512, description="Text that a name must have.")] = ""


class Logged(Paged):
    """The id of a line is also a cursor, so a client can follow a log from its last line."""

    order: Literal["oldest", "newest"] = "oldest"
