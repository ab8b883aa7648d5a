"""Make the commits that go to a remote whose `main` is protected."""

from collections.abc import Iterator

from hardwon.curation.request_text import commit_text
from hardwon.git.objects import Changes, Commit
from hardwon.guard.guard import Guard
from hardwon.notes.layout import is_note_path
from hardwon.notes.merging import parsed
from hardwon.store.authors import author_of, guarded_author
from hardwon.store.erasure.records import RECORDS as PURGES
from hardwon.store.ledger import USES
from hardwon.store.overlay import changed_by
from hardwon.store.remote import ORIGIN_MAIN
from hardwon.store.repository import Repository
from hardwon.store.request_records import Carried, checksums, record_path, render_record
from hardwon.store.requests import Kind, Push
from hardwon.store.trailers import Event, Record, parse_message, render_message


def write_push(
    repo: Repository, guard: Guard, base: str, files: Changes, push: Push, position: int
) -> str:
    commits = {sha: repo.objects.commit(sha) for sha in push.commits}
    changes = {sha: _carried(repo, commits[sha], kind, files) for sha, kind in push.commits.items()}
    own = [sha for sha, kind in push.commits.items() if kind == "change"]
    record = render_record(position, [each for each in changes.values() if each.trailers])
    message = commit_text(repo, guard, push.commits)
    if len(own) == 1:  # Earlier releases read only these.
        message = "\n".join([message, *changes[own[0]].trailers, ""])
    author = guarded_author(author_of(commits[own[0]]), guard)
    with repo.writing():
        files = {**files, record_path(push.id): record}
        return repo.objects.write([base], files, message, author=author)


def _carried(repo: Repository, commit: Commit, kind: Kind, files: Changes) -> Carried:
    notes, events = {}, []
    for path, old, new in changed_by(repo.objects, commit.sha, kind):
        if is_note_path(path) and (note := parsed(path, files.get(path) if new else None)):
            notes[note.id] = checksums(note)
            events.append(Event("edited" if old else "added", note.id))
    # An import, or a commit that was made with git, has no record of its own.
    records = list(_shareable(repo, commit, kind)) or [Record(events=events)]
    trailers = render_message("-", records).splitlines()[2:]
    return Carried(commit.sha, commit.author, commit.email, commit.time, trailers, notes)


def _shareable(repo: Repository, commit: Commit, kind: Kind) -> Iterator[Record]:
    """Yield a commit's records, with commits that others have in place of this clone's own."""
    theirs = repo.refs.read(ORIGIN_MAIN) or commit.sha

    def shared(name: str) -> str | None:
        sha = repo.objects.resolve(repo.current(name))
        return sha and repo.objects.merge_base(sha, theirs)

    for record in parse_message(commit.message):
        if kind == "closed":
            if record.act != "curated":
                continue
            record = record._replace(events=[e for e in record.events if e.verb in USES])
        later = zip(record.given_at[::2], record.given_at[1::2], strict=False)
        given_at = [word for id, sha in later if shared(sha) == sha for word in (id, sha)]
        yield record._replace(seed=record.seed and shared(record.seed), given_at=given_at)


def with_purge_records(repo: Repository, theirs: str, ours: str) -> str:
    """Return what replaces a protected `main` in a purge: its own history, and the records."""
    taken = {record.name for record in repo.purges.in_commit(theirs)}
    files = {PURGES + r.name: r.data for r in repo.purges.in_commit(ours) if r.name not in taken}
    return repo.objects.write([theirs], files, "purge: rewrite history\n") if files else theirs
