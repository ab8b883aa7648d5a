"""Find the shared notes that a project's own contradict, ahead of the runs that must skip them.

After a few notes have come or gone, only those that are near them are compared again.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from hardwon.curation.likeness import contradicts, may_contradict, subject
from hardwon.errors import HardwonError
from hardwon.notes.note import Note
from hardwon.store.across import read_clashes, save_clashes, texts_of
from hardwon.store.repository import Repository
from hardwon.store.view import LIVE, View, text_digest
from hardwon.store.word_index import numbering

# A subject that more of the project's notes cover than this singles none of them out.
_HOLDERS = 24
# To look for the notes near more texts than this takes longer than to compare all.
_FEW = 16


def record_clashes(project: Repository, stores: Sequence[Repository]) -> None:
    own, shared = project.view(), []
    for store in stores:
        with suppress(HardwonError):  # Its refresh has said what is wrong.
            shared.append(store.view())
    views, found = [own, *shared], read_clashes(own)
    seen = found.pop("", None)
    version = {numbering(v.db).hex(): zlib.compress(v.mask).hex() for v in views}
    if not shared or seen == version:
        return
    changed = _changed(views, seen)
    theirs = [note for view in shared for note in _near(view, changed)]
    if changed and len(changed) <= _FEW:
        subjects = list(map(subject, changed))
        theirs = [note for note in theirs if any(map(subject(note.text).issubset, subjects))]
    texts = [note.text for note in theirs]
    if changed is None:
        found = {}
    for text in (*(changed or ()), *texts) if found else ():
        found.pop(text_digest(text).hex(), None)
    for ours, note in _clashes(_near(own, texts), theirs):
        found[text_digest(note.text).hex()] = text_digest(ours.text).hex()
    save_clashes(own, {"": version, **found})


def _changed(views: Sequence[View], seen: Any) -> list[str] | None:
    """Return the texts that have come into use or gone out of it, or None if that is not known."""
    names = [numbering(view.db).hex() for view in views]
    if not isinstance(seen, dict) or sorted(seen) != sorted(names):
        return None
    texts: list[str] = []
    for name, view in zip(names, views, strict=True):
        marks = zip_longest(zlib.decompress(bytes.fromhex(seen[name])), view.mask)
        rows = [row for row, (was, now) in enumerate(marks) if was != now and LIVE in (was, now)]
        texts += texts_of(view, rows).values()
    return texts


def _near(view: View, texts: Sequence[str] | None) -> list[Note]:
    """List the active notes that may clash with one of some texts. With None, that is all."""
    rows = view.rows(LIVE) if texts is None or texts else []
    if texts and len(texts) <= _FEW:
        rows = may_contradict(texts_of(view, rows), texts)
    return view.notes(rows)


def _clashes(own: Sequence[Note], shared: Sequence[Note]) -> Iterator[tuple[Note, Note]]:
    having: dict[str, set[int]] = {}
    for at, note in enumerate(own):
        for word in subject(note.text):
            having.setdefault(word, set()).add(at)
    # Words alone never overrule what a person has marked.
    for note in (note for note in shared if having and not (note.pinned or note.stop)):
        holders = sorted((having.get(word, set()) for word in subject(note.text)), key=len)
        if holders and len(covering := set.intersection(*holders)) <= _HOLDERS:
            yield from ((own[at], note) for at in sorted(covering) if contradicts(own[at], note))
