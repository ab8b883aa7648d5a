"""Find the notes of anyone's requests that reviewers turned down, from the refs that hosts keep.

They are only read, and never stored: a request may have been closed for what it gave away.
"""

from collections.abc import Iterator, Sequence

from hardwon.curation.likeness import disagree, is_alike
from hardwon.errors import Unreachable, warn
from hardwon.git.objects import Objects
from hardwon.notes.layout import CAPS, is_note_path
from hardwon.notes.note import Candidate, Note
from hardwon.store.remote import ORIGIN_MAIN, REQUESTS
from hardwon.store.repository import Repository
from hardwon.store.request_records import RECORDS, carried, note_in
from hardwon.store.request_refs import KEPT, fetched, tips
from hardwon.store.requests import is_protected

_NEWEST = 200


def turned_down_notes(repo: Repository) -> list[Note]:
    """List the notes that the newest ended requests proposed, and that `main` does not have."""
    main = repo.refs.read(ORIGIN_MAIN)
    # A fresh clone has not been declined yet.
    if main is None or not (is_protected(repo) or _has_records(repo, main)):
        return []
    try:
        there = tips(repo, [f"{REQUESTS}*", *KEPT])
        waiting = {tip for ref, tip in there.items() if ref.startswith(REQUESTS)}
        ended = [ref for ref, tip in there.items() if tip not in waiting]
        if not (newest := sorted(ended, key=lambda ref: (len(ref), ref))[-_NEWEST:]):
            return []
        with fetched(repo, newest) as objects:
            notes = [n for tip in objects.refs().values() for n in _proposed(objects, main, tip)]
    except Unreachable as error:
        warn(f"New notes are not compared with closed requests. {error}")
        return []
    # Those that this clone has rejected itself are compared by the judge.
    known = repo.view(), repo.review()
    return [note for note in notes if not any(view.rows_with_id(note.id) for view in known)]


def repeats(candidate: Candidate, notes: Sequence[Note]) -> bool:
    return any(is_alike(candidate, n) and not disagree(candidate.text, n.text) for n in notes)


def _has_records(repo: Repository, sha: str) -> bool:
    return repo.objects.files(sha).entry(RECORDS) is not None


def _proposed(objects: Objects, main: str, tip: str) -> Iterator[Note]:
    for commit in map(objects.commit, objects.walk([tip], [main])):
        changes = objects.diff(commit.parents[0], commit.sha) if carried(objects, commit) else ()
        for path, old, new in changes:
            is_new = new and not old and new.is_file and is_note_path(path)
            fits = is_new and new and objects.size(new.blob) <= CAPS.person_file
            if fits and (note := note_in(objects.files(commit.sha), path)):
                yield note
