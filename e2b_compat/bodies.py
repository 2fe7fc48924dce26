"""What the JSON of E2B's planes has in common."""

import msgspec


class Message(msgspec.Struct, rename="camel"):
    """E2B's JSON has camelCase keys. Keys that we do not know are ignored."""


def present(**fields: object) -> dict[str, object]:
    """Builds a message, and leaves out the fields that are None."""
    return {name: value for name, value in fields.items() if value is not None}
