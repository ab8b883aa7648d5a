"""Commit drafts to `main`, and exchange commits, proposals and review entries with the remote."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from hardwon.curation import requests
from hardwon.curation.cached_judge import CachedJudge, Unanswered
from hardwon.curation.draft import Draft
from hardwon.curation.merge import compare_again, merge_remote
from hardwon.curation.outgoing import Preview, preview
from hardwon.curation.request_commit import with_purge_records
from hardwon.errors import (
    Blocked,
    Contended,
    HardwonError,
    Invalid,
    JudgeFailed,
    Missing,
    Refused,
    RemoteError,
    Unreachable,
)
from hardwon.git.objects import Objects
from hardwon.git.refs import MAIN, REVIEW
from hardwon.git.trees import Entry
from hardwon.guard.guard import Guard
from hardwon.notes.layout import CAPS
from hardwon.runs.branches import branches
from hardwon.runs.context import Context
from hardwon.store.authors import guarded_author, local_person
from hardwon.store.follow import Rewritten, follow, require_unbroken
from hardwon.store.purges import apply_remote_purges, may_hold_purged_text
from hardwon.store.remote import FETCHED_REVIEW, FETCHED_RUNS, ORIGIN_MAIN, Leases, Outrun
from hardwon.store.repository import Repository
from hardwon.store.requests import is_protected
from hardwon.store.trailers import render_message
from hardwon.store.writer import Move, Writer

RETRIES = 5
# A round is repeated only because another writer committed, so someone always makes progress.
_MAX_ROUNDS = 64
_BACKOFF_SECONDS = 0.1
_BUSY_SECONDS = 10.0
_UNJUDGED = "unjudged-"
# The remote's queue as it was when it was last merged into ours.
_SEEN = "refs/hardwon/seen-review"

_Result = TypeVar("_Result")


class Unconfirmed(HardwonError):
    """A push waits for a person's consent."""

    code = "unconfirmed"


class Publisher:
    """Commits drafts for one call of the API. If it cannot push them, `unpushed` says why."""

    def __init__(
        self,
        context: Context,
        guard: Guard,
        judge: CachedJudge | None = None,
        retries: int = RETRIES,
    ) -> None:
        if context.repo.is_worker:
            raise Blocked("A worker only proposes. Change notes in a full clone of its remote.")
        self.context = context
        self.repo = context.repo
        self.guard = guard
        self.judge = judge or CachedJudge()
        self.remote = self.repo.remote
        self.unpushed: HardwonError | None = None
        self.sha: str | None = None
        """The commit that was last made."""
        self.consent = False
        """Whether a person has agreed to a push that needs it."""
        self.caught_up = False
        self.declined = False
        """Whether the remote has declined a push to `main`, so that there is no use in another."""
        self._retries = retries
        self.repo.recover()

    def draft(self, role: str = "person", judge: CachedJudge | None = None) -> Draft:
        return Draft(self.context, self.guard, role, judge or self.judge)

    def publish(
        self,
        build: Callable[[Draft], _Result],
        role: str = "person",
        *,
        push: bool = True,
        judge: CachedJudge | None = None,
    ) -> _Result:
        """Run `build` on a fresh draft and commit it. `build` runs again whenever `main` moves."""
        judge, retry = judge or self.judge, 0
        with judge.deciding():
            while True:
                with suppress(Outrun):
                    return self._land(build, role, judge, push=push)
                self._prepare_retry(retry := retry + 1)

    def catch_up(self) -> None:
        """Take in the remote's `main`, by a merge if both sides have moved."""
        deleted: list[str] = []
        self.caught_up = True
        if self.remote and not self.unpushed:
            try:
                # In this order, a branch that is merged and deleted meanwhile never seems closed.
                deleted = requests.deleted_branches(self.repo)
                self.remote.fetch_main()
            except Unreachable as error:
                self.unpushed = error
        apply_remote_purges(self.repo)
        try:
            if self.remote and not self.unpushed:
                if not follow(self.repo):
                    self._merge()
                requests.settle(self, deleted)
        except (Rewritten, Blocked, Invalid) as error:
            self.unpushed = error  # Learning goes on here until a person has settled that.
        with suppress(JudgeFailed, Blocked):  # They wait for the next time.
            self._judge_merges()

    def push(self) -> None:
        """Push the commits that the remote lacks."""
        retry = 0
        while True:
            with suppress(Outrun):
                return self._push(self.repo.head())
            self._prepare_retry(retry := retry + 1)

    def _merge(self) -> None:
        """Merge the remote's `main`. If no judge compares the new notes, mark that for later."""
        judge = self.judge
        try:
            overlap = self.publish(merge_remote, push=False)
        except JudgeFailed:
            judge = CachedJudge()
            overlap = self.publish(merge_remote, push=False, judge=judge)
        if overlap and not judge.available:
            (self.repo.private / f"{_UNJUDGED}{self.sha}").touch()

    def _judge_merges(self) -> None:
        for mark in self.repo.private.glob(f"{_UNJUDGED}*") if self.judge.available else ():
            merge = mark.name.removeprefix(_UNJUDGED)
            self.publish(partial(compare_again, merge=merge), "curator", push=False)
            mark.unlink(missing_ok=True)

    def _prepare_retry(self, retry: int) -> None:
        """Back off, and catch up until the remote is quiet: a busy writer would win every race."""
        if retry > self._retries:
            raise Contended(
                f"The remote's main moved again on each of {self._retries} retries. "
                "Nothing is lost: try again."
            )
        pause = _BACKOFF_SECONDS * (2**retry - 2)
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            before = self.repo.refs.read(ORIGIN_MAIN)
            time.sleep(pause * random.uniform(0.5, 1))
            self.catch_up()
            moved = self.repo.refs.read(ORIGIN_MAIN) != before
            if not (moved and pause and time.monotonic() < deadline):
                return

    def _land(
        self, build: Callable[[Draft], _Result], role: str, judge: CachedJudge, *, push: bool
    ) -> _Result:
        """Build with no lock held, as a judge is slow. If `main` has moved, rebuild under it."""
        for _ in range(_MAX_ROUNDS):
            try:
                result = build(draft := self.draft(role, judge))
                with self.repo.writing() as writer, judge.cached_only():
                    if draft.is_stale():
                        result = build(draft := self.draft(role, judge))
                    self._commit(writer, draft, push=push)
                    self.repo.warm()
                return result
            except Unanswered as missing:
                judge.answers(missing.questions)
        raise Contended("Other writers kept changing the notes under this one. Try again.")

    def _commit(self, writer: Writer, draft: Draft, *, push: bool) -> None:
        objects, old, moves = self.repo.objects, draft.view.sha, draft.moves
        if draft.review:
            parents = [draft.queue.sha] if draft.queue.sha else []
            queue = objects.write(parents, draft.review, "Update the review queue\n")
            moves = [Move(REVIEW, draft.queue.sha or None, queue), *moves]
        if draft.subject is None:
            self.sha = None
            if moves:
                writer.land(Move(MAIN, old, old), moves)
            return
        message = render_message(draft.subject, draft.records())
        parents = [old, draft.merged] if draft.merged else [old]
        author = draft.author
        # A run with no proposal is a reflection on this person's own conversations.
        is_run = draft.record is not None and draft.record.act == "curated"
        if author is None and (draft.role == "person" or is_run):
            author = local_person(self.repo, self.context.project, self.context.environ)
        new = objects.write(
            parents, draft.files, message, author=guarded_author(author, self.guard)
        )
        first = partial(self._push_before_landing, new) if push and self.remote else None
        writer.land(Move(MAIN, old, new), moves, first)
        self.sha = new

    def _push_before_landing(self, sha: str) -> None:
        with self.repo.waiting():
            self._push(sha)

    def _push(self, sha: str) -> None:
        theirs = self.repo.refs.read(ORIGIN_MAIN)
        lease = Leases(self.repo.private).read().get(ORIGIN_MAIN)
        if self.remote is None or self.unpushed or (theirs == sha and not lease):
            return
        if theirs and is_protected(self.repo):
            if not lease:
                return  # `finish_sharing` makes a request of it.
            sha = with_purge_records(self.repo, theirs, sha)
        if (self.check(sha).commits or lease) and not self.unpushed:
            try:
                self._send(sha, theirs, lease)
            except Outrun:
                raise
            except RemoteError as error:
                self.unpushed = error

    def check(self, sha: str) -> Preview:
        """Return what a push of this commit would carry. Set `unpushed` if it may not go."""
        if may_hold_purged_text(self.repo, sha):
            raise Outrun("A purge has to be carried out here first.")
        outgoing = preview(self.repo, self.guard, sha)
        if outgoing.refusals:
            self.unpushed = Refused(outgoing.refusals)
        elif outgoing.needs_consent and not self.consent:
            self.unpushed = Unconfirmed("Run 'hardwon sync' to see what it would carry, and agree.")
        return outgoing

    def _send(self, sha: str, theirs: str | None, lease: list[str | None] | None) -> None:
        assert self.remote
        require_unbroken(self.repo)
        # Forced only while all that the remote would lose is here, in its purged form.
        if lease and theirs and lease[1] == theirs and self.repo.contains(sha, theirs):
            self.remote.replace(ORIGIN_MAIN, lease[0], sha)
        else:
            self.remote.push_main(sha)
        Leases(self.repo.private).drop(ORIGIN_MAIN)
        self.repo.mark_agreed(sha)


def preview_sync(repo: Repository, guard: Guard) -> Preview:
    """Return what `sync` would push, according to the last fetch."""
    return preview(repo, guard, requests.unsent_commit(repo) if is_protected(repo) else repo.head())


def sync(publisher: Publisher) -> str:
    """Fetch, merge and push, with a person's consent. Return where `main` then is."""
    if publisher.remote is None:
        raise Missing("This store has no remote. Give it one with 'hardwon init --remote URL'.")
    publisher.consent = True
    fetch_proposals(publisher)
    requests.ask_host(publisher)
    publisher.catch_up()
    publisher.push()
    finish_sharing(publisher)
    if publisher.unpushed:
        raise publisher.unpushed
    publisher.repo.unconfirmed.unlink(missing_ok=True)
    return publisher.repo.head()


def fetch_proposals(publisher: Publisher) -> None:
    """Fetch the workers' branches, and merge the remote's review queue into ours."""
    if publisher.remote is None or publisher.unpushed:
        return
    try:
        publisher.remote.fetch_proposals()
    except Unreachable as error:
        publisher.unpushed = error
        return
    refs = publisher.repo.refs
    if refs.read(FETCHED_REVIEW) not in (None, refs.read(_SEEN)):
        # The queue may be from before a purge, or from after one that is not applied here yet.
        publisher.catch_up()
        publisher.publish(_merge_queue)


def finish_sharing(publisher: Publisher) -> None:
    """Send any request and the shared part of the queue, and only then delete curated branches.

    Held notes travel only where proposals do, so those of local runs never leave this machine.
    """
    repo, remote = publisher.repo, publisher.remote
    requests.send(publisher)
    if remote is None or publisher.unpushed:
        return
    done = requests.sent_runs(repo, [b for b in branches(repo) if b.shared and b.is_curated(repo)])
    try:
        _replace_purged(publisher)
        if done or remote.apart or repo.refs.read(_SEEN):
            _push_queue(publisher)
        if done and not publisher.unpushed:
            remote.delete_runs(done)
            remote.fetch_proposals()
    except Outrun:
        pass  # Another curator is at the same work. What is left is done next time.
    except RemoteError as error:
        publisher.unpushed = error


def _replace_purged(publisher: Publisher) -> None:
    """Put the queue and the workers' branches on the remote in their purged form."""
    assert publisher.remote
    leases = Leases(publisher.repo.private)
    for ref, (had, sha) in leases.read().items():
        if ref != ORIGIN_MAIN:
            # A curated run's branch is about to be deleted anyway.
            curated = publisher.repo.view().curated_in(ref.removeprefix(FETCHED_RUNS))
            if publisher.repo.refs.read(ref) == sha and not curated:
                with suppress(Outrun):  # The next fetch shows whether it still holds the text.
                    publisher.remote.replace(ref, had, sha)
            leases.drop(ref)


def _merge_queue(draft: Draft) -> None:
    """Apply the changes to the remote's queue since it was last seen."""
    refs, objects = draft.repo.refs, draft.repo.objects
    seen, theirs = refs.read(_SEEN), refs.read(FETCHED_REVIEW)
    ours = objects.files(draft.queue.sha or None)
    for path, old, new in objects.diff(seen, theirs):
        # A decision made here outranks their change, unless that was to close the entry.
        if new is None and path in ours:
            draft.review[path] = None
        elif new and ours.entry(path) == old:
            data = _if_shared(objects, new)
            if data and not draft.guard.check_files("person", {path: data}):
                draft.review[path] = data
    draft.moves.append(Move(_SEEN, seen, theirs))


def _push_queue(publisher: Publisher) -> None:
    repo, remote = publisher.repo, publisher.remote
    assert remote
    for tried in range(RETRIES + 1):
        seen = repo.refs.read(_SEEN)
        if not (changes := dict(_outgoing_entries(publisher, seen))):
            return
        with repo.writing():
            sha = repo.objects.write([seen] if seen else [], changes, "Update the review queue\n")
        try:
            remote.push_review(sha)
        except Outrun:
            if tried == RETRIES:
                raise
            fetch_proposals(publisher)
            continue
        with repo.writing():
            repo.refs.move(_SEEN, repo.refs.read(_SEEN), sha)
        return


def _outgoing_entries(publisher: Publisher, seen: str | None) -> Iterator[tuple[str, bytes | None]]:
    objects = publisher.repo.objects
    for path, _, new in objects.diff(seen, publisher.repo.refs.read(REVIEW)):
        if new is None:
            yield path, None
        elif (data := _if_shared(objects, new)) and not publisher.guard.check_text(
            data.decode(), path
        ):
            yield path, data


def _if_shared(objects: Objects, entry: Entry) -> bytes | None:
    if not entry.is_file or objects.size(entry.blob) > CAPS.person_file:
        return None
    data = objects.blob(entry.blob)
    try:
        return data if json.loads(data.decode())["shared"] is True else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
