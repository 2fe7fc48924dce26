"""What the JSON of E2B's planes has in common."""

import msgspec


class Message(msgspec.Struct, rename="camel"):
    """E2B's JSON has camelCase keys. Keys that we do not know are ignored."""


def present(**fields: object) -> dict[str, object]:
    """A message without its unset fields."""
    return {name: value for name, value in fields.items() if value is not None}
