"""Decide whether a trigger matches a tool call.

Each trigger has keys, and so has each call. Only a trigger that shares a key with a call can match
it, so an index of the keys finds the few that are worth comparing.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from hardwon.notes.globs import Parts, expanded, extension_of, glob_matches, is_literal, parts_of
from hardwon.notes.shell import Words, simple_commands, unwrapped

# Of a long output, this many characters are read at each end.
_OUTPUT_END = 16_000
_MAX_PATHS = 64
_MAX_PATH = 1000
# A trigger may stop inside a word, once it has this many of its letters.
_KEY_LETTERS = 6
_COLOUR = r"\x1b\[[0-9;?]*[a-zA-Z]"
# In scripts without spaces, each character counts as a word.
_WORD = r"[^\W_\u0e00-\u0eff\u3040-\ud7a3]+|[^\W_]"
# A variable or a redirection's file, which a command's words leave out. A trigger may ask for one.
_ASIDE = r"(?<!\S)([A-Z_][A-Z\d_]*=[^\s'\"]*)|> ?([\w./~-]+)"
_ASCII_WORD = r"[a-z0-9]+"


class Call:
    """What an agent does, or has just done: a command, the files that it touches, and an error.

    `names` gives the paths by which globs know a file. The files that a command names count too.
    """

    def __init__(
        self,
        command: str = "",
        paths: Iterable[str] = (),
        error: str = "",
        names: Callable[[str], Iterable[str]] = lambda path: [path],
    ) -> None:
        self._command = command
        commands = list(simple_commands(command))
        self._forms = [form for words in commands for form in unwrapped(words)]
        files = list(dict.fromkeys([*paths, *_files_in(commands)]))[:_MAX_PATHS]
        self._paths = {parts_of(n) for path in files if len(path) <= _MAX_PATH for n in names(path)}
        if len(error) > 2 * _OUTPUT_END:
            error = f"{error[:_OUTPUT_END]}\n{error[-_OUTPUT_END:]}"
        self._error = _words(re.sub(_COLOUR, "", error)) if error else []
        self._error_text = f" {' '.join(self._error)} "

    def keys(self) -> set[str]:
        keys = {f"e {word[:_KEY_LETTERS]}" for word in set(self._error)}
        for form in self._forms:
            keys.update(f"c {form[0]} {word}" for word in ("", *_subcommands(form)))
        for path in filter(None, self._paths):
            keys.update(f"p {name}" for name in ("", *path, *map(extension_of, path)))
        return keys

    def matches(self, kind: str, trigger: str) -> bool:
        """Return whether a trigger from the list named `kind` matches this call."""
        if kind == "paths":
            return any(glob_matches(glob, path) for glob in _globs(trigger) for path in self._paths)
        if kind == "errors":
            return _phrase(trigger) in self._error_text
        runs = all(any(_runs(form, each) for form in self._forms) for each in _commands(trigger))
        return runs and all("".join(each) in self._command for each in re.findall(_ASIDE, trigger))


def keys_of(kind: str, trigger: str) -> set[str]:
    """Return the keys of a trigger from the list named `kind`."""
    if kind == "paths":
        return {f"p {_path_key(glob)}" for glob in expanded(trigger)}
    if kind == "errors":
        words = _words(trigger)
        return {f"e {max(words, key=len)[:_KEY_LETTERS]}"} if words else set()
    return {f"c {each[0]} {_subcommand(each)}" for each in _commands(trigger)[:1]}


def _path_key(glob: Parts) -> str:
    return next(filter(is_literal, reversed(glob)), extension_of(glob[-1]))


_globs = lru_cache(maxsize=1024)(expanded)


def _words(text: str) -> list[str]:
    return re.findall(_ASCII_WORD if text.isascii() else _WORD, text.lower())


@lru_cache(maxsize=1024)
def _phrase(error: str) -> str:
    """Return an error as it is looked for: without case or punctuation, from a word's start."""
    words = _words(error)
    may_go_on = len(words[-1]) >= _KEY_LETTERS and words[-1].isalpha()
    return f" {' '.join(words)}" + ("" if may_go_on else " ")


@lru_cache(maxsize=1024)
def _commands(trigger: str) -> list[Words]:
    """Return the commands that a trigger asks for. A `cd` before others only sets the scene."""
    found = [unwrapped(words)[0] for words in simple_commands(trigger)]
    found = [tuple(word for word in words if word != "*") for words in found if words[0] != "*"]
    return [words for words in found if words[0] != "cd"] or found


def _is_option(word: str) -> bool:
    return word.startswith(("-", "+"))


def _subcommand(wanted: Words) -> str:
    return _plain(wanted[1]) if wanted[1:] and not _is_option(wanted[1]) else ""


def _subcommands(form: Words) -> Iterator[str]:
    """Yield each word that may be the first argument, given that options may take a value."""
    for before, word in pairwise(form):
        if not _is_option(word):
            yield _plain(word)
            if not _is_option(before) or "=" in before:
                return


def _plain(word: str) -> str:
    return word.removeprefix("./").rstrip("/") or word


def _runs(form: Words, wanted: Words) -> bool:
    """Return whether a command has the wanted program and subcommand, and its other words."""
    if form[0] != wanted[0] or _subcommand(wanted) not in ("", *_subcommands(form)):
        return False
    given = {*map(_plain, form[1:]), *(w.partition("=")[0] for w in form if w.startswith("--"))}
    # -rf, -fr and -r -f are the same.
    letters = {letter for word in form if _is_cluster(word) for letter in word[1:]}
    return all(
        _plain(word) in given or (_is_cluster(word) and letters.issuperset(word[1:]))
        for word in wanted[1:]
    )


def _is_cluster(word: str) -> bool:
    return len(word) <= 4 and word.startswith("-") and word[1:].isalpha()


def folders_entered(command: str) -> Iterator[str]:
    """Yield each folder that a command goes to, by `cd` or `git -C`, from where it starts."""
    return (folder for folder, enters, _ in _located(simple_commands(command)) if enters)


def _files_in(commands: Sequence[Words]) -> Iterator[str]:
    """Yield the arguments that look like paths, from the folder that their command is in."""
    for folder, _, words in _located(commands):
        for word in words:
            if re.fullmatch(r"(?!-)[\w@~.\[\]/+-]++", word) and re.search("[/.]|.file$", word):
                yield posixpath.join(folder, word)


def _located(commands: Iterable[Words]) -> Iterator[tuple[str, bool, Words]]:
    """Yield a folder, whether a command has just entered it, and the words that may name files."""
    folder, pushed = "", []

    def inside(name: str) -> str:
        return posixpath.join(folder, posixpath.expanduser(name))[:_MAX_PATH]

    for words in commands:
        program, *arguments = words
        if program in ("cd", "pushd") and arguments:
            if program == "pushd":
                pushed.append(folder)
            yield (folder := inside(arguments[-1])), True, ()
        elif program == "popd" and pushed:
            folder = pushed.pop()
        elif program in ("git", "make") and arguments[1:] and arguments[0] == "-C":
            yield folder, False, words[:3]
            yield inside(arguments[1]), True, words[3:]
        elif program not in ("echo", "printf"):
            yield folder, False, words
