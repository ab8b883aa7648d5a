"""Read a run's branch back, trusting nothing in it: another machine may have written it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hardwon.curation.draft import Draft
from hardwon.errors import Blocked, FormatError, Refusal, Refused
from hardwon.notes.candidate import Candidate
from hardwon.notes.inbox import parse_inbox
from hardwon.notes.layout import CAPS, inbox_path, is_run_id, rules_path
from hardwon.store.erasure.stale import is_behind
from hardwon.store.record import OUTCOMES, Record, parse_message

_MAX_COMMITS = 32
_MAX_IDS = 10_000


class Proposed(NamedTuple):
    run: str
    record: Record
    candidates: Sequence[Candidate] = ()
    rules: str = ""
    files: Mapping[str, bytes] = {}


def read_branch(draft: Draft, run: str, tip: str) -> Proposed:
    """What the run proposes, or `Refused` if the branch or the guard finds any fault with it."""
    objects = draft.repo.objects
    if is_behind(draft.repo, tip):
        raise Blocked("The run started before a purge, and was proposed just now. Curate again.")
    base, record = _walk(draft, run, tip)
    files: dict[str, bytes] = {}
    try:
        deltas = objects.diff(base, tip)
    except RecursionError:
        raise _refused("bad_branch") from None
    for path, _, entry in deltas:
        if entry is None or not entry.is_file:
            raise _refused("path_not_allowed")
        if objects.size(entry.blob) > CAPS.inbox or len(files) > CAPS.curate_files:
            raise _refused("too_large")
        files[path] = objects.blob(entry.blob)
    if refusals := draft.guard.check_files("run", files, run):
        raise Refused(refusals)
    try:
        inbox = parse_inbox(files[inbox_path(run)]) if inbox_path(run) in files else None
    except FormatError:
        raise _refused("invalid") from None
    seed = inbox.seed if inbox else record.seed
    seed = seed and draft.repo.current(seed)
    return Proposed(
        run,
        _checked(
            draft, record._replace(seed=seed if seed and draft.view.has_commit(seed) else base)
        ),
        inbox.candidates if inbox else (),
        files.get(rules_path(run), b"").decode(),
        files,
    )


def _walk(draft: Draft, run: str, tip: str) -> tuple[str, Record]:
    """The commit of `main` that the branch starts from, and the record at its tip."""
    records: list[Record] = []
    sha = tip
    while not draft.view.has_commit(sha):
        commit = draft.repo.objects.commit(sha)
        own = [r for r in parse_message(commit.message) if (r.act, r.run) == ("proposed", run)]
        if not own or len(commit.parents) != 1 or len(records) == _MAX_COMMITS:
            raise _refused("bad_branch")
        records.append(own[0])
        sha = commit.parents[0]
    if not records:
        raise _refused("bad_branch")
    return sha, records[0]


def _checked(draft: Draft, record: Record) -> Record:
    """Only what a proposal may say, since it is copied into a commit on `main`."""
    served = [event for event in record.events if event.verb == "served"]
    words = [*record.given, *record.recalled, *record.held_back, *record.holdback]
    words += [
        *filter(None, [record.job, record.started]),
        *(word for event in served for word in event[1:]),
    ]
    if len(words) > _MAX_IDS or not all(map(is_run_id, words)):
        raise _refused("invalid")
    draft.require_clean(" ".join(words))
    outcome = record.outcome if record.outcome in OUTCOMES else None
    return record._replace(act="curated", outcome=outcome, judge=None, usage=(), events=served)


def _refused(reason: str) -> Refused:
    return Refused([Refusal(reason, "The run's branch is not a proposal that can be curated.")])
