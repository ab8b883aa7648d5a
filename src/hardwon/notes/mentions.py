"""Find the files, commands and errors that a note's own words name, for a note with no triggers.

Nearly every call should bring no reminder, so a name counts only if it is distinctive.
"""

import re
from collections.abc import Iterator

from hardwon.notes.note import Note
from hardwon.notes.triggers import MAX_TRIGGER_BYTES, MAX_TRIGGERS, Triggers

# What a long note says further down is rarely what it is about.
_READ = 1200
# A bare `go test` is run so often that only a note which opens with it is taken to be about it.
_OPENING = 400
_QUOTED = re.compile(
    r"`([^`\n]{3,200})`|\"([^\"\n]{3,200})\"|“([^”\n]{3,200})”|\B'([^'\n]{8,200})'\B"
)
_FILE = re.compile(r"(?<![\w./:@*<>{}$~-])(?:\./)?((?:[\w.-]++/)*+[\w-]*+(?:\.[\w-]++)++)(?![/(*])")
_DOTTED = re.compile(r"\.[\w-]")
_COMMAND = re.compile(r"(?:[A-Z_]+=\S* )*(?:\./)?[a-z][\w./-]* [^=:<(\[{+]")
_TOOL = re.compile(
    r"\b(?:git|gh|npm|npx|pnpm|yarn|bun|pip3?|uv|poetry|conda|cargo|docker|kubectl|helm|terraform"
    r"|apt|apt-get|brew|mvn|gradle|dotnet|composer|mise|alembic|prisma) [a-z][a-z:-]+"
    r"(?: --?[a-z][\w-]*)*"
)
_ERROR = re.compile(
    r"error|exception|fail|fatal|cannot|can't|could not|unable|denied|refused|rejected|invalid"
    r"|not (?:found|permitted|allowed|defined|supported|a )|no (?:such|module|match|space)|unknown"
    r"|missing|timed out|unexpected|unrecognized|already|does not|too many|out of|externally"
)
_ERROR_CODE = re.compile(r"\b(?:ERR_[A-Z_]{4,}|E(?:ADDR|CONN|RESOLVE|MFILE|NOSPC)[A-Z]*|TS\d{4})\b")
_PLACEHOLDER = re.compile(r"<[^<>]*>|\{[^{}]*\}|\.\.\.|…|\*|\b[XYN]\b")

# What agents read or run in most conversations, whatever the task.
_EVERYDAY_FILES = re.compile(
    r"(?:readme|claude|agents|memory|skill|changelog|contributing|package|tsconfig|pyproject|cargo"
    r"|go|settings|config|__init__|index|main|app|lib|mod|utils|types|page|layout|route|server"
    r"|client|test|api|cli)\.\w+|\.gitignore"
)
_EVERYDAY_COMMANDS = re.compile(
    r"(?:ls|cat|cd|head|tail|sed|awk|grep|rg|find|wc|echo|sort|which|sleep|test|export|for|set"
    r"|exit) "
    r"|git (?:status|diff|log|show|add|branch|fetch|checkout|rev-parse|grep|remote|ls-files)\b"
    r"|git (?:commit|push|pull)(?: -[mu]| origin)*$|gh (?:pr|run|issue)(?: view| list| checks|$)"
    r"|gh api$|\S+ run$|\S+ exec$"
)


def mentions(note: Note) -> Triggers:
    """Return what a note names, in the form of triggers."""
    text = note.text[:_READ]
    if note.description[:40] not in text:
        text = f"{note.description}\n{text}"
    quoted = ["".join(groups).strip() for groups in _QUOTED.findall(text)]
    found = (_files(text), _commands(text, quoted), _errors(text, quoted))
    short = ((each for each in names if len(each) <= MAX_TRIGGER_BYTES) for names in found)
    return Triggers(*(tuple(dict.fromkeys(names))[:MAX_TRIGGERS] for names in short))


def _files(text: str) -> Iterator[str]:
    for path in _FILE.findall(text) if _DOTTED.search(text) else ():
        if not path.rpartition(".")[2].isalpha() or len(path) < 5:
            continue
        if "/" in path:
            yield f"**/{path}"  # A note may leave out the folders above.
        elif not _EVERYDAY_FILES.fullmatch(path.lower()):
            yield path


def _commands(text: str, quoted: list[str]) -> Iterator[str]:
    spans = [each for each in quoted if _COMMAND.match(each)]
    for command in (*spans, *_TOOL.findall(_QUOTED.sub(";", text))):
        # The note is most needed by an agent that has left the variable out.
        command = _PLACEHOLDER.split(re.sub(r"^(?:[A-Z_]+=\S* )+", "", command))[0].strip()
        is_bare = command.count(" ") == 1 and command not in text[:_OPENING]
        if " " in command and not is_bare and not _EVERYDAY_COMMANDS.match(command):
            yield command


def _errors(text: str, quoted: list[str]) -> Iterator[str]:
    yield from _ERROR_CODE.findall(text)
    for each in quoted:
        if _ERROR.search(each.lower()):
            piece = max(_PLACEHOLDER.split(each), key=len)
            words = re.findall(r"[^\W_]+", piece)
            # `TypeError` and "not found" are in the output of too many failures.
            if len(words) >= 3 or len("".join(words)) >= 15:
                yield piece
