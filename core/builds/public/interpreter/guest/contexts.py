"""Keeps the sandbox's contexts, including the default context of each language."""

from collections.abc import Iterator

from . import languages, limits
from .context import Context
from .errors import NoSuchContext, TooMany
from .languages import Language

HOME = "/home/user"


class Contexts:
    def __init__(self) -> None:
        self._by_id: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}
        for language in languages.FAMILIES.values():
            self.default(language)

    def __iter__(self) -> Iterator[Context]:
        return iter(self._by_id.values())

    def default(self, language: Language) -> Context:
        """Returns the language's default context, whose kernel starts when its first cell runs."""
        if language.family not in self._defaults:
            context = Context(languages.FAMILIES[language.family], HOME)
            self._defaults[language.family] = self._by_id[context.id] = context
        return self._defaults[language.family]

    def get(self, context_id: str) -> Context:
        if context_id not in self._by_id:
            raise NoSuchContext(f"Context {context_id:.100} not found. List or create contexts.")
        return self._by_id[context_id]

    async def create(self, language: Language, cwd: str) -> Context:
        if len(self._by_id) - len(self._defaults) >= limits.CONTEXTS:
            raise TooMany(f"A sandbox may create {limits.CONTEXTS} contexts. Remove one first.")
        context = Context(language, cwd)
        self._by_id[context.id] = context
        try:
            await context.start()
        except BaseException:
            self.remove(context)
            raise
        return context

    def remove(self, context: Context) -> None:
        context.close()
        self._by_id.pop(context.id, None)
        if self._defaults.get(context.language.family) is context:
            del self._defaults[context.language.family]
