"""What becomes of a text, a name or a file when some terms are purged. It does no I/O."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from hardwon.errors import HardwonError
from hardwon.files import decode, encode
from hardwon.notes.candidate import Candidate
from hardwon.notes.inbox import parse_inbox, render_inbox
from hardwon.notes.layout import INDEX, is_note_path, learning_id
from hardwon.notes.links import names_in
from hardwon.notes.note import Note, parse_note, slug_of
from hardwon.store.entries import is_entry_path, parse_entry, render_entry, render_json
from hardwon.store.erasure.epochs import EPOCHS
from hardwon.store.erasure.terms import FILLER, LABEL, NAME, TEXT, Hit, Terms, replace_hits
from hardwon.store.record import parse_message
from hardwon.store.view import text_digest

# Taking one thing out can bring two halves of another together.
_ROUNDS = 3
# Nearly all of a long history's bytes are these lists, which name the same notes over and over.
_ID_LIST = re.compile(r"(?m)(\n(?:Given|Recalled|Held-Back):)((?: L-[0-9a-f]{12})++)$")
_REASON = re.compile(r"retire (\S+): .*")


class Eraser:
    """`own` takes the terms that are found along the way. `earlier` are those of past purges."""

    def __init__(self, own: Terms, earlier: Sequence[Terms] = ()) -> None:
        self.own = own
        self.sets = [*earlier, own]
        self._notes: dict[tuple[str, bytes], Note] = {}
        self.word = cache(self.text)
        """As `text`, for ids and names that come again and again. Use it once all terms are in."""
        # Each version of an index repeats nearly every line of the last.
        self._keeps = cache(self._leads_on)

    def hits(self, text: str, kinds: Sequence[str] = (TEXT, NAME)) -> list[Hit]:
        return [hit for terms in self.sets for kind in kinds for hit in terms.hits(text, kind)]

    def text(self, text: str, kinds: Sequence[str] = (TEXT, NAME)) -> str:
        *_, last = self._rounds(text, kinds)
        return last

    def is_gone(self, name: str) -> bool:
        # One purge may have renamed what the next removes.
        names = self._rounds(name, [NAME]) if len(self.sets) > 2 else [name]
        return any(terms.dooms(each) for each in names for terms in self.sets)

    def is_gone_text(self, text: str) -> bool:
        return bool(text.strip()) and self.is_gone(digest(text))

    def note(self, path: str, data: bytes) -> Note:
        """As much as can be known of a note, even of one that no run could be shown."""
        if (path, data) not in self._notes:
            self._notes[path, data] = _read_note(path, data)
        return self._notes[path, data]

    def message(self, message: str) -> str:
        # Why a note was retired tends to name the very thing that it should not have said.
        if (why := _REASON.match(message)) and self.is_gone(why[1]):
            message = f"retire {why[1]}{message[why.end() :]}"
        parts = _ID_LIST.split(message)
        parts[::3] = map(self.text, parts[::3])
        parts[2::3] = (" ".join(map(self.word, ids.split(" "))) for ids in parts[2::3])
        erased = "".join(parts)
        labels = self.hits(erased, [LABEL]) if len(parts) == 1 else []
        return replace_hits(erased, labels) if labels and not parse_message(erased) else erased

    def index(self, text: str) -> str:
        """An index, or a section, without the lines that lead only to notes that go."""
        return self.text("".join(filter(self._keeps, text.splitlines(keepends=True))))

    def value(self, value: Any) -> Any:
        """Anything that JSON holds. A change to its bytes could cut an escape in half."""
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, int) and self.hits(str(value), [TEXT]):
            return FILLER
        return self.text(value) if isinstance(value, str) else value

    def path(self, path: str) -> str:
        if path.startswith(("inbox/", "uses/")):
            return self.text(re.sub(r"\.\w+$", "", path)) + "".join(re.findall(r"\.\w+$", path))
        new = self.text(path)
        # Two files must not come to share a name.
        unique = f"{FILLER}-{self.sets[0].alias(path)[:6]}"
        return new.replace(FILLER, unique) if new.count(FILLER) > path.count(FILLER) else new

    def file(self, path: str, data: bytes) -> bytes | None:
        """A file's new content, or None if it goes."""
        if path.startswith(EPOCHS):
            return data
        if self._goes(path, data):
            return None
        text = decode(data)
        if path == INDEX:
            return encode(self.index(text))
        erased = self.text(text)
        with suppress(HardwonError, ValueError, RecursionError):
            if re.fullmatch(r"inbox/[^/]+\.md", path):
                return self._inbox(data)
            if is_entry_path(path) and erased != text and not _is_json(erased):
                # Its time may have a value's digits by chance, and must stay a number.
                entry = parse_entry(data)
                fields = self.value(entry._asdict()) | {"at": entry.at}
                return render_entry(entry._replace(**fields))
            if path.endswith(".json") and erased != text and not _is_json(erased):
                return encode(self.text(decode(render_json(self.value(json.loads(data))))))
        return encode(erased)

    def _goes(self, path: str, data: bytes) -> bool:
        if re.fullmatch(r"(entries|evidence)/.*\.json", path):
            return self.is_gone(path.rpartition("/")[2].removesuffix(".json"))
        return is_note_path(path) and self.is_gone(self.note(path, data).id)

    def _inbox(self, data: bytes) -> bytes:
        run, seed, candidates = parse_inbox(data)
        kept = [each for each in candidates if not self.is_gone_text(each.text)]
        if len(kept) == len(candidates) and not self.hits(decode(data)):
            return data
        erased = [Candidate(*self.value(each)) for each in kept]
        return render_inbox(self.text(run), seed, erased)

    def _leads_on(self, line: str) -> bool:
        links = names_in(line.rstrip("\r\n"))[0]
        return not (links and all(self.is_gone(link.lower()) for link in links))

    def _rounds(self, text: str, kinds: Sequence[str]) -> Iterator[str]:
        yield text
        for _ in range(_ROUNDS + len(self.sets)):
            if not (hits := self.hits(text, kinds)):
                return
            yield (text := replace_hits(text, hits))


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        json.loads(encode(text))
        return True
    return False


def _read_note(path: str, data: bytes) -> Note:
    try:
        return parse_note(path, data)
    except HardwonError:
        named = re.search(rb"(?m)^\s*id: *(L-[0-9a-f]{12})\b", data)
        return Note(path, slug_of(path), named[1].decode() if named else learning_id("", path))


def digest(text: str) -> str:
    return text_digest(text.encode(errors="replace").decode()).hex()
