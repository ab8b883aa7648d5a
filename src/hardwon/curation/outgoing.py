"""Check what a push would publish."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hardwon.errors import FormatError, Refusal
from hardwon.git.objects import Files, Objects
from hardwon.guard.guard import Guard
from hardwon.notes.layout import is_note_path
from hardwon.notes.note import parse_note
from hardwon.runs.layers import role_of
from hardwon.store.remote import ORIGIN_MAIN
from hardwon.store.repository import Repository

_SECRETS = ("secret_value", "secret_shape", "invalid")


@dataclass
class Preview:
    """What a push would publish, including commits that were made with plain git."""

    commits: int = 0
    files: list[str] = field(default_factory=list)
    """Every file of which some version would go, deleted ones included."""
    personal: list[str] = field(default_factory=list)
    """Those of them that are, or once were, notes about a person."""
    refusals: list[Refusal] = field(default_factory=list)
    first: bool = False
    """Whether the store had its history before it had its remote."""

    @property
    def needs_consent(self) -> bool:
        """Whether a person must agree to this push, in which case only `sync` makes it."""
        return bool(self.commits and (self.first or self.personal))


def preview(repo: Repository, guard: Guard, ours: str, theirs: str | None = None) -> Preview:
    """Check a push: for secrets in all new history, and hidden characters in the newest files.

    What the remote already has is not refused, since that would stop every clone's pushes.
    """
    objects, theirs = repo.objects, theirs or repo.refs.read(ORIGIN_MAIN)
    commits = objects.between([theirs] if theirs else [], ours)
    tip = objects.files(ours)
    bases = {parent for commit in commits for parent in commit.parents} - {c.sha for c in commits}
    pushed = [objects.files(sha) for sha in bases]
    files: dict[str, bool] = {}
    refusals = []
    for commit in commits:
        place = f"commit {commit.sha[:12]}"
        found = [r for r in guard.check_text(commit.message) if r.reason in _SECRETS]
        refusals += [_named(refusal, f"The message of {place}") for refusal in found]
        for path, blob in _new_blobs(objects, commit.sha, commit.parents):
            data, entry = objects.blob(blob), tip.entry(path)
            live = entry is not None and entry.blob == blob and b"\0" not in data
            found = _in_added_lines(guard, path, data, pushed)
            if refused_name := guard.check_text(path):
                found += [] if any(path in each for each in pushed) else refused_name
                path = guard.scrub(path)
            found = [r for r in found if live or r.reason in _SECRETS]
            refusals += [_named(refusal, f"{path} in {place}") for refusal in found]
            files[path] = files.get(path) or _is_personal(path, data)
    personal = [] if role_of(repo).private else sorted(path for path in files if files[path])
    return Preview(len(commits), sorted(files), personal, refusals[:10], repo.unconfirmed.exists())


def _in_added_lines(guard: Guard, path: str, data: bytes, pushed: Sequence[Files]) -> list[Refusal]:
    """Return a file's refusals, unless they all lie in lines that the remote has had in it."""
    if not (found := guard.check_text(text := _text(data), path)):
        return []
    old = {line for files in pushed for line in _lines(_text(files.get(path, b"")))}
    added = ["" if line in old else line for line in _lines(text)]
    if own := guard.check_text("\n".join(added), path):
        return own
    # A secret may also run from an old line into a new one, which scrubbing then changes.
    is_whole = Counter(filter(None, added)) <= Counter(_lines(guard.scrub(text)))
    return [] if is_whole else found


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").split("\n")


def _is_personal(path: str, data: bytes) -> bool:
    with suppress(FormatError):
        return is_note_path(path) and parse_note(path, data).type == "user"
    return False


def _new_blobs(objects: Objects, sha: str, parents: list[str]) -> Iterator[tuple[str, str]]:
    sides = [
        {(path, new.blob) for path, _, new in objects.diff(parent, sha) if new and new.is_file}
        for parent in [*parents] or (None,)
    ]
    return iter(sorted(set.intersection(*sides)))


def _named(refusal: Refusal, place: str) -> Refusal:
    remedy = "Take it out of history with 'hardwon purge --value'."
    remedy = remedy if refusal.reason in _SECRETS else "Fix it and commit."
    return refusal._replace(message=f"{place} cannot be pushed. {refusal.message} {remedy}")
