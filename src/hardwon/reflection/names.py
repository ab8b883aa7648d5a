"""Find the names of people and customers that a conversation mentions, by their form alone."""

import re
from collections.abc import Iterable
from itertools import pairwise, takewhile

from hardwon.harnesses.transcripts.events import Event
from hardwon.reflection.commands import programs
from hardwon.search.keywords import STOP_WORDS, related

_WORD = r"[^\W\d_]{2,40}"
_ROLE = (
    r"customer|client|tenant|patient|employee|colleague|coworker|teammate|company|author|assignee"
    r"|reviewer|contact|(?:authored|signed-off|reported)-by|name is|mrs?|ms|dr"
)
_LABELLED = re.compile(
    rf"\b(?i:{_ROLE})(?i:[ _-]?name)?(?: is| called)?[\"']?[ :=,.]{{1,3}}[\"'@]?"
    rf"({_WORD}(?: {_WORD}){{0,2}})"
)
_CUSTOMER = re.compile(rf"\b(?i:customer|tenant|patient) (?=[A-Z][a-z])({_WORD})")
_OWNER = re.compile(rf"(?:/Users/|/home/)({_WORD})/")
# A function or a field in code, such as `fmt.Sprintf`, has its capital by the language's rule.
_MEMBER = re.compile(r"`[a-z]\w*(?:\.[A-Z]\w*)+(?=[`(])")
_RUN = re.compile(r"\b(?:npx|bunx|uvx|dlx) (?:-\S+ ){0,3}(\w+)")
# What sets a word apart from one that only starts a sentence.
_INSIDE = r"(?:[^\W_][,:]? |[\"'(]|[\"']: ?[\"'])"
_PRODUCTS_TEXT = (
    "actions angular ansible anthropic apache azure babel bash biome bun cargo chrome claude"
    " cloud code codex compose copilot cypress debian deno desktop django docker dockerfile eslint"
    " firefox flask gemini git github gitlab go google gradle grep helm homebrew java jenkins jest"
    " jira kafka kotlin kubernetes linux lockfile makefile maven mise mypy nginx node npm pi"
    " playwright pnpm postgres prettier prisma pytest python rails react redis ruby ruff runner"
    " rust sentry slack sqlite storybook studio swift tauri terraform turbo ubuntu unix user"
    " vercel visual vite vitest vue webpack windows xcode yarn zod zsh markdown"
    " changelog readme"
)
_PRODUCTS = frozenset(_PRODUCTS_TEXT.split())


def is_ordinary(word: str) -> bool:
    """Return whether a word in lower case is common English, which few names are."""
    return len(word) < 3 or word in STOP_WORDS or bool(related(word))


class Names:
    """Which words of some texts a conversation uses as a name. Give it each event with `take`."""

    def __init__(self, texts: Iterable[str], rules: str) -> None:
        text = "\n".join(texts)
        known = {*_PRODUCTS, *re.findall(_WORD, rules.lower())}
        words = {word.lower() for word in re.findall(_WORD, _MEMBER.sub("", text))} - known
        rare = sorted(word for word in words if not is_ordinary(word))
        # Two ordinary words can be a name too, such as Grace Hill.
        pairs = re.findall(rf"\b(?=({_WORD} {_WORD})\b)", text)
        others = _PRODUCTS | STOP_WORDS
        self._pairs = {p for p in pairs if p.istitle() and others.isdisjoint(p.lower().split())}
        titled = "|".join(re.escape(word.capitalize()) for word in rare) or "(?!)"
        self._rare = re.compile(rf"\b(?:{titled})\b")
        self._lower = re.compile(rf"(?<= )(?:{titled.lower()})(?=[ ,]|\. )")
        self._found: set[str] = set()
        self._titled: set[str] = set()
        self._plain: set[str] = set()
        self._programs: set[str] = set()

    def take(self, event: Event) -> None:
        text = event.text
        for words in _LABELLED.findall(text):
            self._found.update(_labelled(words.split()))
        if event.kind == "prompt":  # A person who says so means a name, however common the word.
            self._found.update(name.lower() for name in _CUSTOMER.findall(text))
        self._found.update(
            name.lower() for name in _OWNER.findall(text) if not is_ordinary(name.lower())
        )
        for word in self._rare.finditer(text):
            is_inside = re.search(f"{_INSIDE}$", text[max(word.start() - 4, 0) : word.start()])
            # People start sentences with names, and programs with any word.
            if is_inside or event.kind == "prompt":
                self._titled.add(word[0].lower())
        if event.kind == "text":  # An agent writes names with a capital, and jargon without.
            self._plain.update(self._lower.findall(re.sub("`[^`]*`", "", text)))
        if event.kind == "prompt":
            self._found.update(pair.lower() for pair in self._pairs if pair in text)
        if event.kind == "call" and event.action == "shell":
            self._programs.update(name.split()[0] for name in programs(text) if name)
            self._programs.update(_RUN.findall(text))

    def are_in(self, text: str) -> bool:
        """Return whether one of the texts has a name."""
        words = re.findall(_WORD, text.lower())
        said = {*words, *map(" ".join, pairwise(words))}
        names = self._found | (self._titled - self._plain)
        return not said.isdisjoint(names - _PRODUCTS - self._programs)


def _labelled(words: list[str]) -> list[str]:
    """Return the name that some words start with: `Acme Freight`, but not `Config` or `wants`."""
    titled = list(takewhile(lambda w: w[0].isupper() and w.lower() not in STOP_WORDS, words))
    single = titled or [word for word in words[:1] if word.islower() and len(word) > 3]
    # An acronym after a name, as in "Acme CLI", says what kind of thing it is.
    single = [*single[:1], *(word for word in single[1:] if not word.isupper())]
    names = [word.lower() for word in single if not is_ordinary(word.lower())]
    return [*names, " ".join(titled[:2]).lower()] if len(titled) > 1 else names
