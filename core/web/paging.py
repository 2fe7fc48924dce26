"""Lists come a page at a time. A cursor is a position, so a deletion makes no page skip a thing."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Struct

from core.model.errors import InvalidRequest
from core.web.routing import Strict

T = TypeVar("T")
Found = TypeVar("Found")


class Page(Struct, Generic[T]):
    items: list[T]
    next: Annotated[str | None, Meta(description="The `cursor` of the next page, if any.")] = None


class Paged(Strict):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Annotated[str, Meta(max_length=2048, description="The last page's `next`.")] = ""

    @property
    def position(self) -> tuple[int, str] | None:
        """Of a list in the order of a time and an id."""
        match = self._match(r"([0-9]{1,15})\.([a-z0-9]{1,63})")
        return (int(match[1]), match[2]) if match else None

    @property
    def number(self) -> int | None:
        """Of a log."""
        return int(match[0]) if (match := self._match("[0-9]{1,18}")) else None

    def page(
        self,
        found: Sequence[Found],
        render: Callable[[Found], T],
        cursor: Callable[[Found], object],
    ) -> Page[T]:
        """`found` has one more than `limit` if there is a next page."""
        more = str(cursor(found[self.limit - 1])) if len(found) > self.limit else None
        return Page(list(map(render, found[: self.limit])), more)

    def _match(self, pattern: str) -> re.Match[str] | None:
        if (match := re.fullmatch(pattern, self.cursor)) or not self.cursor:
            return match
        raise InvalidRequest("cursor is not one that this server gave out")


class Logged(Paged):
    """A line's id is a cursor too, which is how to follow a log."""

    order: Literal["oldest", "newest"] = "oldest"
