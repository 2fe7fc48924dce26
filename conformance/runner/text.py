"""Makes a server's text fit to show: printable, of bounded size, and without credentials."""

import re

MESSAGE_LIMIT = 4000
LINE_LIMIT = 200
HIDDEN = "[hidden]"

_NAMED_CREDENTIAL = re.compile(
    r"""(?ix)
    (   (?:token|api.?key|signature) (?: ["']\s?[:,]\s?b?["'] | =["']? )
      | (?:token:|api.?key:|bearer) \s (?=\S{0,40}?(?-i:[0-9A-Z]))  # Spares "token: mismatched".
    )
    [\w.~+/%=-]{8,}
    """
)
# pytest shortens a long value by putting three dots in its middle.
_WORD = re.compile(r"[\w-]+(?:\.\.\.[\w-]+)?", re.ASCII)
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")


def plain(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Escapes characters that could control a terminal or break XML, but keeps line breaks."""
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text[:limit])
    return shown if max(len(text), len(shown)) <= limit else shown[: limit - 6] + " [cut]"


def line(text: str, limit: int = LINE_LIMIT) -> str:
    return plain(" ".join(text.split()), limit)


def without_credentials(text: str, api_key: str) -> str:
    """Hides the API key, and any token that is recognisable by its name or by looking random."""

    def unless_secret(found: re.Match[str]) -> str:
        word = found[0]
        is_random = len(word) >= 24 and len(_CHANGE_OF_KIND.findall(word)) >= 5
        is_of_the_key = any(len(part) >= 8 and part in api_key for part in word.split("..."))
        return HIDDEN if is_random or is_of_the_key else word

    text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(api_key)}(?![A-Za-z0-9])", HIDDEN, text)
    if len(api_key) >= 8:  # A shorter key could also occur inside ordinary words.
        text = text.replace(api_key, HIDDEN)
    return _WORD.sub(unless_secret, _NAMED_CREDENTIAL.sub(rf"\1{HIDDEN}", text))
