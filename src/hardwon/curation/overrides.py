"""Find the shared notes that a project's own contradict, ahead of the runs that must skip them."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hardwon.curation.likeness import contradicts, subject
from hardwon.errors import HardwonError
from hardwon.notes.note import Note
from hardwon.store.across import read_clashes, save_clashes
from hardwon.store.repository import Repository
from hardwon.store.view import LIVE, View, text_digest

# A word that more of the project's notes have than this singles none of them out.
_HOLDERS = 24


def record_clashes(project: Repository, stores: Sequence[Repository]) -> None:
    own, shared = project.view(), []
    for store in stores:
        with suppress(HardwonError):  # Its refresh has said what is wrong.
            shared.append(store.view())
    version = [zlib.crc32(view.mask) for view in (own, *shared)]
    if shared and read_clashes(own).get("") != version:
        found: dict[str, object] = {"": version}
        for ours, theirs in _clashes(own, shared):
            found[text_digest(theirs.text).hex()] = text_digest(ours.text).hex()
        save_clashes(own, found)


def _clashes(own: View, shared: Sequence[View]) -> Iterator[tuple[Note, Note]]:
    having: dict[str, list[Note]] = {}
    for note in own.notes(own.rows(LIVE)):
        for word in subject(note.text):
            having.setdefault(word, []).append(note)
    for note in (note for view in shared if having for note in view.notes(view.rows(LIVE))):
        holders = min((having.get(word, []) for word in subject(note.text)), key=len, default=[])
        # Words alone never overrule what a person has marked.
        if len(holders) <= _HOLDERS and not (note.pinned or note.stop):
            yield from ((ours, note) for ours in holders if contradicts(ours, note))
