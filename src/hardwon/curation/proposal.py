"""Read a run's branch back, trusting nothing in it: another machine may have written it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hardwon.curation.draft import Draft
from hardwon.errors import Blocked, FormatError, Refusal, Refused
from hardwon.guard.writes import place_of
from hardwon.notes.inbox import read_inbox
from hardwon.notes.layout import CAPS, inbox_path, is_run_id, rules_path
from hardwon.notes.note import Candidate
from hardwon.runs.branch_work import read_work
from hardwon.runs.branches import Branch
from hardwon.runs.propose import Dropped, screen_candidates, screen_workflows
from hardwon.store.authors import author_of
from hardwon.store.purges import may_hold_purged_text
from hardwon.store.trailers import OUTCOMES, Record, parse_message

_MAX_COMMITS = 32
_MAX_IDS = 10_000


class Proposal(NamedTuple):
    """What a run proposes, once it has been checked."""

    run: str
    record: Record
    candidates: Mapping[int, Candidate] = {}
    """By their position among the run's `learn` calls."""
    rules: str = ""
    files: Mapping[str, bytes] = {}
    """Its saved workflows and its receipts."""
    dropped: Sequence[Dropped] = ()
    """What the guard refused of it, now or when it was proposed."""
    work: Mapping[int, tuple[str, ...]] = {}
    """By a candidate's position, the unmerged work on the branch where it was noted."""
    from_base: bool = False
    """Whether it named no seed that `main` has held, so that its branch's base stands in."""


class Origin(NamedTuple):
    """The run that some notes or workflows came from."""

    run: str
    seed: str | None = None
    rules: str = ""
    shared: bool = False
    started: float | None = None
    from_base: bool = False


def read_branch(draft: Draft, branch: Branch, tip: str) -> Proposal:
    """Read a proposal, without the parts that the guard refuses. Raise `Refused` if it is none."""
    run, guard = branch.run, draft.guard
    draft.author = author_of(draft.repo.objects.commit(tip))
    if may_hold_purged_text(draft.repo, tip):
        raise Blocked("The run started before a purge, and was proposed just now. Curate again.")
    base, record = _walk(draft, run, tip)
    on_main = _on_main(draft, branch, base)
    files = _added_files(draft, run, base, tip)
    work = read_work(record.work, guard)
    record, dropped = _checked(draft, record)
    rules = files.pop(rules_path(run), b"").decode("utf-8-sig", errors="replace")
    seed = record.seed
    candidates: dict[int, Candidate] = {}
    if (inbox := files.pop(inbox_path(run), None)) is not None:
        try:
            named, seed, noted = read_inbox(inbox)
        except FormatError:
            named = None
        if named == run:
            candidates, refused = screen_candidates(guard, noted, (d.position for d in dropped))
            dropped += refused
        else:
            dropped.append(Dropped(Refusal("invalid", "The inbox cannot be read.")))
    files, refused = screen_workflows(guard, run, files)
    seed = seed and draft.repo.current(seed)
    from_base = not (seed and draft.view.has_commit(seed))
    record = record._replace(seed=on_main if from_base else seed)
    rules = guard.scrub(rules) if rules else ""
    return Proposal(run, record, candidates, rules, files, [*dropped, *refused], work, from_base)


def _walk(draft: Draft, run: str, tip: str) -> tuple[str, Record]:
    """Return the commit that the run's own commits start from, and the record at their tip."""
    records: list[Record] = []
    sha = tip
    while not draft.view.has_commit(sha):
        commit = draft.repo.objects.commit(sha)
        own = [r for r in parse_message(commit.message) if (r.act, r.run) == ("proposed", run)]
        if not own:
            break
        if len(commit.parents) != 1 or len(records) == _MAX_COMMITS:
            raise _refused("bad_branch")
        records.append(own[0])
        sha = commit.parents[0]
    if not records:
        raise _refused("bad_branch")
    return sha, records[0]


def _on_main(draft: Draft, branch: Branch, base: str) -> str:
    """Return the commit of `main` for a branch's base, which an amend or reset may have dropped.

    Only what the run added to its base is read, so nothing of a dropped commit comes back.
    """
    if draft.view.has_commit(base):
        return base
    common = draft.repo.objects.merge_base(draft.view.sha, base)
    if common is None and branch.shared:
        raise _refused("bad_branch")  # It may be from another store's worker.
    return common or draft.view.sha


def _added_files(draft: Draft, run: str, base: str, tip: str) -> dict[str, bytes]:
    """Return the files that the run added. Refuse them all if one is where no run may write."""
    objects = draft.repo.objects
    try:
        deltas = objects.diff(base, tip)
    except RecursionError:
        raise _refused("bad_branch") from None
    if len(deltas) > CAPS.curate_files:
        raise _refused("too_large")
    files = {}
    for path, _, entry in deltas:
        if isinstance(place := place_of("run", path, run, CAPS), Refusal):
            raise Refused([place])
        if entry is None or not entry.is_file:
            raise _refused("path_not_allowed")
        if objects.size(entry.blob) > CAPS.inbox:
            raise _refused("too_large")
        files[path] = objects.blob(entry.blob)
    return files


def _checked(draft: Draft, record: Record) -> tuple[Record, list[Dropped]]:
    """Keep only the fields that a proposal may set, since they are copied to a commit on `main`."""
    events = [event for event in record.events if event.verb in ("served", "refused")]
    words = [*record.given, *record.recalled, *record.held_back, *record.holdback]
    words += record.given_at
    words += [*filter(None, [record.job, record.started]), *(w for e in events for w in e[1:])]
    if len(words) > _MAX_IDS:
        raise _refused("invalid")
    refused = {
        word: [Refusal("invalid", "It is not an id.")] for word in words if not is_run_id(word)
    }
    if draft.guard.check_text("\n".join(words)):
        refused |= {word: found for word in words if (found := draft.guard.check_text(word))}

    def kept(each: Sequence[str]) -> list[str]:
        return [word for word in each if word not in refused]

    events = [event for event in events if refused.keys().isdisjoint(event[1:])]
    reasons = {found[0].reason: found[0] for found in refused.values()}
    dropped = [Dropped.of(event) for event in events if event.verb == "refused"]
    dropped += [Dropped(refusal, name="an id in its record") for refusal in reasons.values()]
    record = Record(
        "curated",
        record.run,
        record.seed,
        record.outcome if record.outcome in OUTCOMES else None,
        given=kept(record.given),
        recalled=kept(record.recalled),
        given_at=record.given_at if refused.keys().isdisjoint(record.given_at) else (),
        held_back=kept(record.held_back),
        holdback=kept(record.holdback),
        events=[event for event in events if event.verb == "served"],
        job=None if record.job in refused else record.job,
        started=None if record.started in refused else record.started,
    )
    return record, dropped


def _refused(reason: str) -> Refused:
    return Refused([Refusal(reason, "The run's branch is not a proposal that can be curated.")])
